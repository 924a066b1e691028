"""HDF5's types, which say more than NumPy's: as JSON, and as NumPy holds their cells."""

import re
from typing import Any

import h5py
import numpy as np
from h5py import h5t

from ..._util.dtypes import DType
from .dataset import TEXT

Description = Any  # the name of a predefined type, or a mapping with a "class"

_NAMED = r"(STD_[IUB]|IEEE_F|UNIX_D|COMPLEX_IEEE_F)\d+[LB]E|STD_REF_(OBJ|DSETREG)"
_PREDEFINED = {name: it for name, it in vars(h5t).items() if re.fullmatch(_NAMED, name) and it}
_BYTES = "latin-1"  # of names, which need not be UTF-8


def members(datatype: Any) -> dict[bytes, Any]:
    """Of a compound."""
    places = range(datatype.get_nmembers())
    return {datatype.get_member_name(n): datatype.get_member_type(n) for n in places}


def describe(datatype: Any) -> Description:
    size = datatype.get_size()
    match datatype.get_class():
        case h5t.STRING:
            size = None if datatype.is_variable_str() else size
            pad, cset = datatype.get_strpad(), datatype.get_cset()
            return {"class": "string", "size": size, "pad": pad, "cset": cset}
        case h5t.OPAQUE:
            return {"class": "opaque", "size": size, "tag": datatype.get_tag().decode(_BYTES)}
        case h5t.VLEN:
            return {"class": "vlen", "of": describe(datatype.get_super())}
        case h5t.ARRAY:
            shape = list(datatype.get_array_dims())
            return {"class": "array", "of": describe(datatype.get_super()), "shape": shape}
        case h5t.ENUM:
            labels = {
                datatype.get_member_name(n).decode(_BYTES): datatype.get_member_value(n)
                for n in range(datatype.get_nmembers())
            }
            return {"class": "enum", "of": describe(datatype.get_super()), "labels": labels}
        case h5t.COMPOUND:
            fields = [
                [name.decode(_BYTES), datatype.get_member_offset(n), describe(it)]
                for n, (name, it) in enumerate(members(datatype).items())
            ]
            return {"class": "compound", "size": size, "fields": fields}
    for name, it in _PREDEFINED.items():
        if type(it) is type(datatype) and it == datatype:
            return name
    return _describe_number(datatype)


def _describe_number(datatype: Any) -> Description:
    if (kind := datatype.get_class()) not in (h5t.INTEGER, h5t.FLOAT):
        raise TypeError("h5py does not know its type")
    bits = {"size": datatype.get_size(), "order": datatype.get_order()}
    bits |= {"precision": datatype.get_precision(), "offset": datatype.get_offset()}
    if kind == h5t.INTEGER:
        return {"class": "integer", **bits, "sign": datatype.get_sign()}
    bits |= {"fields": list(datatype.get_fields()), "bias": datatype.get_ebias()}
    return {"class": "float", **bits, "norm": datatype.get_norm()}


def build(said: Description) -> Any:
    if isinstance(said, str):
        return _PREDEFINED[said].copy()
    match said["class"]:
        case "string":
            made = h5t.C_S1.copy()
            made.set_size(said["size"] or h5t.VARIABLE)
            made.set_strpad(said["pad"])
            made.set_cset(said["cset"])
        case "opaque":
            made = h5t.create(h5t.OPAQUE, said["size"])
            if said["tag"]:
                made.set_tag(said["tag"].encode(_BYTES))
        case "vlen":
            made = h5t.vlen_create(build(said["of"]))
        case "array":
            made = h5t.array_create(build(said["of"]), tuple(said["shape"]))
        case "enum":
            made = h5t.enum_create(build(said["of"]))
            for label, value in said["labels"].items():
                made.enum_insert(label.encode(_BYTES), value)
        case "compound":
            made = h5t.create(h5t.COMPOUND, said["size"])
            for name, offset, it in said["fields"]:
                made.insert(name.encode(_BYTES), offset, build(it))
        case _:
            made = _build_number(said)
    return made


def _build_number(said: Description) -> Any:
    made = {"integer": h5t.STD_I64LE, "float": h5t.IEEE_F64LE}[said["class"]].copy()
    # HDF5 checks each step, so the type is kept roomy until its parts are in place.
    made.set_size(room := max(said["size"], 8))
    made.set_precision(8 * room)
    if said["class"] == "float":
        made.set_fields(*said["fields"])
        made.set_ebias(said["bias"])
        made.set_norm(said["norm"])
    else:
        made.set_sign(said["sign"])
    made.set_precision(said["precision"] + said["offset"])
    made.set_offset(said["offset"])
    made.set_precision(said["precision"])
    made.set_size(said["size"])
    made.set_order(said["order"])
    return made


def has_dtype(datatype: Any) -> bool:
    try:
        return datatype.dtype is not None
    except (TypeError, ValueError):
        return False


def stored_dtype(datatype: Any) -> Any:
    """As h5py reads it. What NumPy has no type for, such as an integer of 128 bits, is bytes."""
    if has_dtype(datatype):
        return datatype.dtype
    if (kind := datatype.get_class()) == h5t.COMPOUND:
        return np.dtype([(k.decode(), stored_dtype(it)) for k, it in members(datatype).items()])
    if kind == h5t.ARRAY:
        return np.dtype((stored_dtype(datatype.get_super()), datatype.get_array_dims()))
    if kind in (h5t.VLEN, h5t.REFERENCE):
        raise TypeError("h5py does not know its type")
    return np.dtype(f"V{datatype.get_size()}")


def row_dtype(dtype: DType) -> Any:
    """Of the values in cells that vary in length, unless those are strings."""
    inner = h5py.check_vlen_dtype(dtype)
    return None if inner in (None, str, bytes) and not isinstance(inner, np.dtype) else inner


def is_text(dtype: DType) -> bool:
    return dtype == TEXT and row_dtype(dtype) is None


def plain_dtype(dtype: Any, labelled: bool = True) -> Any:
    """As a variable has it: in native order and without gaps. References are text."""
    if dtype.subdtype:
        inner = plain_dtype(dtype.base, labelled)
        return np.dtype((inner.base, dtype.shape + inner.shape))
    if dtype.names:
        return np.dtype([(name, plain_dtype(dtype[name], False)) for name in dtype.names])
    if dtype.kind == "O":
        return TEXT if is_text(dtype) else h5py.vlen_dtype(plain_dtype(row_dtype(dtype), False))
    bare = np.dtype(dtype.str).newbyteorder("=") if not dtype.isnative else np.dtype(dtype.str)
    labels = h5py.check_enum_dtype(dtype) if labelled else None
    return h5py.enum_dtype(labels, bare) if labels else bare


def default_type(dtype: Any) -> Any:
    """What a variable's type becomes if nothing is noted."""
    return h5t.py_create(_marked(plain_dtype(dtype)), logical=True)


def _marked(dtype: Any) -> Any:
    if dtype.subdtype:
        return np.dtype((_marked(dtype.base), dtype.shape))
    if dtype.names:
        return np.dtype([(name, _marked(dtype[name])) for name in dtype.names])
    if dtype.kind == "O":
        return h5py.string_dtype() if is_text(dtype) else h5py.vlen_dtype(_marked(row_dtype(dtype)))
    return h5py.opaque_dtype(dtype) if dtype.kind in "mM" else dtype


def memory_type(datatype: Any, dtype: Any, whole_strings: bool) -> Any:
    """For cells of the `stored_dtype`.

    With `whole_strings`, HDF5 neither ends a full string with a zero nor stops at one.
    """
    kind = datatype.get_class()
    if dtype.names:
        made = h5t.create(h5t.COMPOUND, dtype.itemsize)
        for name, it in members(datatype).items():
            inner, offset = dtype.fields[name.decode()][:2]
            made.insert(name, offset, memory_type(it, inner, whole_strings))
        return made
    if kind == h5t.ARRAY:
        inner = memory_type(datatype.get_super(), dtype.subdtype[0], whole_strings)
        return h5t.array_create(inner, datatype.get_array_dims())
    whole = dtype.kind == "S" and whole_strings and datatype.get_strpad() != h5t.STR_SPACEPAD
    if whole or dtype.kind == "V" or kind in (h5t.OPAQUE, h5t.BITFIELD, h5t.ENUM):
        return datatype.copy()
    return h5t.py_create(dtype)


def has_references(dtype: Any) -> bool:
    if dtype.names or dtype.subdtype:
        inner = [dtype[name] for name in dtype.names] if dtype.names else [dtype.base]
        return any(map(has_references, inner))
    row = row_dtype(dtype)
    return bool(h5py.check_ref_dtype(dtype)) if row is None else has_references(row)


def has_foreign_rows(dtype: Any) -> bool:
    """Whether it has, at any depth, rows of numbers that are not in native order."""
    if names := dtype.base.names:
        return any(has_foreign_rows(dtype.base[name]) for name in names)
    if (row := row_dtype(dtype.base)) is None:
        return False
    return has_foreign_rows(row) if row.kind in "OV" else not row.isnative
