"""An xarray Dataset or DataTree, as a file would hold it."""

import sys
import warnings
from dataclasses import replace
from functools import partial
from posixpath import join
from typing import Any

import numpy as np
import xarray

from ..._util.boxes import Box
from ..._util.dtypes import Array, DType
from ...meaning import (
    ATTRIBUTES,
    LIMITS,
    MARKS,
    PACKING,
    as_cells,
    holds,
    may_be_stored,
    stored_limits,
)
from . import cf
from .dataset import TEXT, Dataset, Dimension, Piece, Variable, given, native
from .files import Files
from .loss import stored_as
from .names import free_name
from .xarray_loss import Stores

_REFERENCES = (
    *("bounds", "climatology", "grid_mapping", "cell_measures", "formula_terms", "geometry"),
    *("node_coordinates", "node_count", "part_node_count", "interior_ring"),
)


def nodes(source: Any) -> dict[str, Any]:
    """Its groups by path, each as a Dataset."""
    if isinstance(source, xarray.DataArray):
        source = source.to_dataset(name="data" if source.name is None else source.name)
    if isinstance(source, xarray.DataTree):
        paths = {"" if it is source else it.relative_to(source): it for it in source.subtree}
        # A branch of a larger tree takes along the coordinates that it inherits.
        return {path: it.to_dataset(inherit=not path) for path, it in paths.items()}
    if not isinstance(source, xarray.Dataset):
        raise TypeError(f"expected an xarray Dataset, a path or paths, not {type(source).__name__}")
    return {"": source}


def read(source: Any) -> Dataset:
    dataset, stores = Dataset(), Stores()
    for group, node in nodes(source).items():
        _add_group(dataset, group, node, stores)
    return dataset


def _add_group(dataset: Dataset, group: str, node: Any, stores: Stores) -> None:
    conventions: Any = xarray.conventions
    for name in (*node.variables, *node.dims):
        if not isinstance(name, str) or not name or "/" in name:
            raise ValueError(f"a name must be text without a slash, not {name!r}")
    for name, it in node.variables.items():
        if not isinstance(it.dtype, np.dtype):
            raise TypeError(f"no file can hold {name}, of type {it.dtype}: convert or drop it")
    variables, attrs = conventions.encode_dataset_coordinates(node)
    # Only xarray knows what to do with times and objects. Numbers stay as they are in memory,
    # since their encoding may be stale.
    others = {name: it for name, it in variables.items() if it.dtype.kind not in "fiubcSUT"}
    variables |= _encoded(others)
    for name, it in others.items():
        if {*LIMITS} & it.attrs.keys() and not _counts_alike(it, variables[name]):
            timed = variables[name] = variables[name].copy(deep=False)
            timed.attrs = {key: value for key, value in timed.attrs.items() if key not in LIMITS}
    dataset.groups[group] = dict(attrs)
    unlimited = node.encoding.get("unlimited_dims") or ()
    unlimited = [unlimited] if isinstance(unlimited, str) else unlimited
    dataset.name_axes(
        group, list(node.sizes), [Dimension(n, d in unlimited) for d, n in node.sizes.items()]
    )
    for name, it in variables.items():
        variable = _variable(name, it)
        if variable.numeric and (loss := stores.loss_of(name, it)):
            variable = replace(variable, stored=stored_as(loss, variable))
        if name in others or name in node.coords:
            variable = replace(variable, exact=True)
        dataset.add(join(group, name), variable, it.dims)


def _encoded(variables: dict[str, Any]) -> dict[str, Any]:
    """Times keep their units and type, unless those would round them."""
    encode: Any = xarray.conventions.cf_encoder
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        encoded: dict[str, Any] = encode(variables, {})[0]
        times = {name: it for name, it in encoded.items() if it.dtype.kind in "fiu"}
        decoded: Any = xarray.decode_cf(xarray.Dataset(times), decode_timedelta=True)
    if all(decoded.variables[name].equals(variables[name]) for name in times):
        return encoded
    fresh = {name: it.copy(deep=False) for name, it in variables.items()}
    for it in fresh.values():
        it.encoding = {k: v for k, v in it.encoding.items() if k in ("calendar", *_REFERENCES)}
    return dict(encode(fresh, {})[0])


def _counts_alike(times: Any, encoded: Any) -> bool:
    """Whether they are still in the units of their encoding, and so of their valid range."""
    if "units" in times.attrs or "units" not in encoded.attrs:
        return True
    if "units" not in times.encoding:
        return False
    calendar = {key: it for key, it in encoded.attrs.items() if key == "calendar"}
    ticks = {
        name: ("tick", [0, 1], calendar | {"units": it["units"]})
        for name, it in (("old", times.encoding), ("new", encoded.attrs))
    }
    with warnings.catch_warnings():  # xarray respells units
        warnings.simplefilter("ignore")
        decoded: Any = xarray.decode_cf(xarray.Dataset(ticks), decode_timedelta=True)
    return bool(decoded.old.equals(decoded.new))


def _strings(name: str, source: Any) -> Any:
    """Those that are missing become a fill value that no other has."""
    absent, values = source.isnull().values, source.values
    if not all(isinstance(it, str) for it in values[~absent]):
        raise TypeError(f"{name} holds objects that are not all strings")
    source = source.to_base_variable().copy(deep=False)
    if absent.any():
        fill = source.attrs.setdefault("_FillValue", free_name("", {*values[~absent]}))
        source.data = np.where(absent, fill, values)
    return source


def _variable(name: str, source: Any) -> Variable:
    if source.dtype == TEXT:
        source = _strings(name, source)
    # With decode_coords="all", xarray has moved these attributes.
    moved = {key: it for key, it in source.encoding.items() if key in _REFERENCES}
    dtype = TEXT if source.dtype.kind in "UT" else source.dtype
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    grain = source.encoding.get("chunksizes") or source.encoding.get("chunks")
    if source.chunks:
        grain = [max(*sizes, 1) for sizes in source.chunks]
    grain = tuple(grain) if grain and len(grain) == source.ndim else None
    variable = Variable(
        (), source.shape, dtype, partial(_piece, source), moved | source.attrs, grain
    )
    if not variable.numeric:
        return variable
    stored = np.dtype(source.encoding.get("dtype", dtype))
    if (
        "_Unsigned" in source.encoding
        and stored.kind in "iu"
        and not {*PACKING} & {*source.encoding}
    ):
        variable = replace(variable, attrs=variable.attrs | _resigned_limits(source, stored))
    if "enum" in dict(stored.metadata or {}):
        variable = _enumeration(name, variable, source.encoding)
    elif dtype.kind == "f" and not {*MARKS, *PACKING} & variable.attrs.keys():
        variable = _decoded_floats(name, variable, source)
    fills = as_cells(variable.attrs.get("_FillValue"), variable.dtype)
    return replace(variable, fill=(*fills, None)[0])


def _resigned_limits(source: Any, stored: DType) -> dict[str, Any]:
    """xarray has applied `_Unsigned` to the values, but not to their valid range."""
    kind = "u" if str(source.encoding["_Unsigned"]).lower() == "true" else "i"
    limits = {name: np.asarray(it) for name, it in source.attrs.items() if name in LIMITS}
    return {
        name: it.astype(f"{kind}{stored.itemsize}").astype(source.dtype)[()]
        for name, it in limits.items()
        if it.dtype.kind in "iu" and holds(stored, it)
    }


def _enumeration(name: str, variable: Variable, encoding: dict[str, Any]) -> Variable:
    """xarray keeps the labels in the encoding, and makes floats of cells that it masks."""
    marks = encoding["dtype"].metadata
    members = {label: int(it) for label, it in marks["enum"].items()}
    dtype = np.dtype(encoding["dtype"].name, metadata={"enum": members})
    attrs = {key: encoding[key] for key in MARKS if encoding.get(key) is not None}
    fill = (*(it for mark in attrs.values() for it in as_cells(mark, dtype)), None)[0]
    more = {"attrs": attrs | variable.attrs, "exact": True, "type_name": marks.get("enum_name")}
    return variable.mapped(partial(_labels, name, dtype, fill), dtype, **more)


def _labels(name: str, dtype: DType, fill: Any, values: Array) -> Array:
    values = values if fill is None else np.where(np.isnan(values), fill, values)
    if not holds(dtype, values):
        raise ValueError(f"{name} no longer fits the enumeration in its encoding: drop that")
    return values.astype(dtype)


def packed_for_range(source: Any) -> Variable | None:
    """As its encoding would store a variable, if xarray has unpacked its values but not its range.

    It has no cells to read.
    """
    if source.dtype.kind != "f" or {*PACKING} & source.attrs.keys():
        return None
    dtype = np.dtype(source.encoding.get("dtype", source.dtype)).newbyteorder("=")
    attrs = {k: it for k, it in source.encoding.items() if k in ATTRIBUTES and it is not None}
    limits = {name: it for name, it in source.attrs.items() if name in LIMITS}
    packed = Variable((), source.shape, dtype, partial(_piece, source), attrs | limits)
    if not (packing := packed.meaning.packing):
        return None
    doubtful = (may_be_stored(it, dtype, packing) for it in limits.values())
    return packed if stored_limits(dtype, packed.attrs) or any(doubtful) else None


def _physical_limits(packed: Variable, dtype: DType) -> dict[str, Any]:
    _, packing, _, valid_range = cf.unsigned(packed).meaning
    if not packing or not valid_range:
        return {}
    # Half a step further out, the ends do not depend on how xarray has rounded.
    ends = np.add(valid_range, 0 if packed.dtype.kind == "f" else [-0.5, 0.5])
    return cf.named_limits(packing._replace(dtype=dtype).unpack(ends).astype(dtype), packed.attrs)


def _decoded_floats(name: str, variable: Variable, source: Any) -> Variable:
    """xarray has unpacked these, and put NaN where they were missing."""
    dtype, attrs, encoding = variable.dtype, variable.attrs, source.encoding
    stored = np.dtype(encoding.get("dtype", dtype))
    if set(PACKING) & encoding.keys():
        attrs.pop(cf.WIDENED, None)
        if packed := packed_for_range(source):
            for key in LIMITS:
                attrs.pop(key, None)
            attrs |= _physical_limits(packed, dtype)
    elif stored.kind in "iu":
        variable = replace(variable, exact=True)
    elif stored.itemsize == dtype.itemsize:
        marks = {name: encoding[name] for name in MARKS if encoding.get(name) is not None}
        cells = [it for mark in marks.values() for it in as_cells(mark, dtype)]
        if cells:
            return variable.mapped(partial(_marked, name, cells), dtype, attrs=attrs | marks)
    if encoding.get("_FillValue", np.nan) is not None:
        attrs["_FillValue"] = dtype.type("nan")
    return variable


def _marked(name: str, marks: list[Any], values: Array) -> Array:
    if np.isin(values, marks).any():
        raise ValueError(
            f"{name} holds the fill value of its encoding, {marks[0]}: drop that encoding"
        )
    return np.where(np.isnan(values), marks[0], values)


def _piece(source: Any, box: Box) -> Piece:
    part = source[box].to_base_variable()
    # Only its own client can fetch what has been persisted on a cluster.
    if (
        part.chunks
        and (cluster := sys.modules.get("distributed"))
        and (held := cluster.futures_of(part.data))
    ):
        return given(native(held[0].client.compute(part.data).result()))
    return partial(_read, part)


def _read(source: Any, files: Files) -> Array:
    """On a Dask worker, this must not ask the cluster for more workers."""
    values = native(source.compute(scheduler="synchronous").values)
    return values.astype(TEXT) if values.dtype.kind in "UT" else values


def sources(source: Any) -> list[str]:
    """The files that xarray says it has read."""
    groups = list(source.subtree) if isinstance(source, xarray.DataTree) else [source]
    owners = [*groups, *(it for node in groups for it in getattr(node, "variables", {}).values())]
    return list({path for it in owners if isinstance(path := it.encoding.get("source"), str)})
