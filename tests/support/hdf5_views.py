"""All that h5py and netCDF4 show of a file, in a form that can be compared."""

import h5py
import netCDF4
import numpy as np
from h5py import h5t

DERIVED = {"REFERENCE_LIST"}


def _type(it):
    kind = it.get_class()
    if kind == h5t.COMPOUND:
        fields = [
            (it.get_member_name(n), it.get_member_offset(n), _type(it.get_member_type(n)))
            for n in range(it.get_nmembers())
        ]
        return it.get_size(), fields
    if kind in (h5t.ARRAY, h5t.VLEN):
        return kind, kind == h5t.ARRAY and it.get_array_dims(), _type(it.get_super())
    if kind == h5t.ENUM:
        return it.dtype.str, h5py.check_enum_dtype(it.dtype)
    if kind == h5t.STRING:
        return it.is_variable_str() or it.get_size(), it.get_strpad(), it.get_cset()
    return it.copy().encode()


def _cells(file, values):
    if isinstance(values, h5py.RegionReference) and values:
        return file[values].name, _cells(file, file[values].regionref.selection(values))
    if isinstance(values, h5py.Reference):
        return bool(values) and file[values].name
    if not isinstance(values, np.ndarray | np.generic):
        return repr(values)
    if values.dtype.names:
        return {name: _cells(file, values[name]) for name in values.dtype.names}
    if values.dtype.hasobject:
        return values.shape, [_cells(file, it) for it in values.flat]
    padded = values.dtype == np.longdouble
    return values.dtype.str, values.shape, repr(values) if padded else values.tobytes()


def _values(file, source, read):
    datatype = source.get_type()
    try:
        cells = _cells(file, read())
    except (TypeError, OSError):  # h5py has no conversion for the type
        raw = np.zeros(source.shape, f"V{datatype.get_size()}")
        spaces = () if isinstance(source, h5py.h5a.AttrID) else (h5py.h5s.ALL,) * 2
        source.read(*spaces, raw, datatype)
        cells = raw.tobytes()
    return {"type": _type(datatype), "named": datatype.committed(), "cells": cells}


def hdf5_view(path):
    view, seen = {}, {}

    def visit(node, at):
        if seen.setdefault(h5py.h5o.get_info(node.id).addr, at) != at:
            view[at, "same as"] = seen[h5py.h5o.get_info(node.id).addr]
            return
        view[at, "kind"] = type(node).__name__
        for name in {*node.attrs} - DERIVED:
            attribute = node.attrs.get_id(name)
            shown = _values(file, attribute, lambda name=name: node.attrs[name])
            view[at, "attribute", name] = shown | {"shape": attribute.shape}
        if isinstance(node, h5py.Datatype):
            view[at, "type"] = _type(node.id)
        elif isinstance(node, h5py.Dataset):
            view[at, "shape"] = node.shape, node.maxshape
            for key, it in _values(file, node.id, lambda: node[()]).items():
                view[at, key] = it
        else:
            view[at, "members"] = [*node]
            for name in node:
                raw = name if isinstance(name, bytes) else name.encode()
                if node.id.links.get_info(raw).type == h5py.h5l.TYPE_HARD:
                    visit(node[raw], f"{at}/{name}")
                else:
                    view[f"{at}/{name}", "link"] = node.id.links.get_val(raw)

    with h5py.File(path) as file, open(path, "rb") as plain:
        view["", "user block"] = plain.read(file.userblock_size)
        visit(file["/"], "")
    return view


def netcdf_view(path):
    view = {}

    def attributes(owner, at):
        for name in owner.ncattrs():
            view[at, "attribute", name] = _cells(None, owner.getncattr(name, "latin-1"))
        view[at, "order"] = [it for it in owner.ncattrs() if it != "_FillValue"]

    def visit(group):
        attributes(group, group.path)
        dimensions = group.dimensions.items()
        view[group.path, "dimensions"] = [(k, len(it), it.isunlimited()) for k, it in dimensions]
        view[group.path, "types"] = repr([group.cmptypes, group.vltypes, group.enumtypes])
        view[group.path, "members"] = [*group.variables], [*group.groups]
        for name, variable in group.variables.items():
            attributes(variable, at := f"{group.path}/{name}")
            variable.set_auto_chartostring(False)
            view[at, "type"] = repr(variable.datatype), variable.dimensions, variable.endian()
            view[at, "mask"] = np.ma.getmaskarray(variable[...]).tobytes()
            variable.set_auto_maskandscale(False)
            view[at, "cells"] = _cells(None, variable[...])
        for inner in group.groups.values():
            visit(inner)

    with netCDF4.Dataset(path) as file:
        view["", "model"] = file.data_model
        visit(file)
    if h5py.is_hdf5(path):  # netCDF4 shows characters and strings alike
        for key, it in hdf5_view(path).items():
            if key[1] == "attribute" and key[2] != "_NCProperties" and it["type"][0] is True:
                view[key[0], "string", key[2]] = True
    return view


def differences(first, second):
    return {
        key: (first.get(key), second.get(key))
        for key in first | second
        if first.get(key) != second.get(key)
    }
