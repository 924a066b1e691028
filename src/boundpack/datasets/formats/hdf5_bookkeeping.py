"""The attributes that HDF5 and netCDF keep for themselves, told from others of the same names."""

from collections.abc import Collection
from typing import Any

import h5py
from h5py import h5a, h5t

from . import hdf5_cells

BOOKKEEPING = {
    *("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"),
    *("_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict"),
}
OF_SCALES = {"CLASS", "NAME"}
_BYTES = "latin-1"


def texts(node: Any, name: str) -> list[str]:
    """An attribute's strings, read as Latin-1."""
    if (attribute := h5a.open(node.id, name.encode())).shape is None:
        return []
    return [it.decode(_BYTES) for it in hdf5_cells.read(attribute).flat if isinstance(it, bytes)]


def _is_root(node: Any) -> bool:
    return bool(node == node.file["/"])


def find(node: Any, names: Collection[str]) -> set[str]:
    """Of the names of an object's attributes. The writers make each of these again."""
    is_array = isinstance(node, h5py.Dataset) and node.shape is not None
    is_scale = is_array and "CLASS" in names and texts(node, "CLASS") == ["DIMENSION_SCALE"]
    found = OF_SCALES.intersection(names) if is_scale else set()
    for name in BOOKKEEPING.intersection(names):
        attribute = h5a.open(node.id, name.encode())
        datatype = attribute.get_type()
        kind = datatype.get_class()
        match name:
            case "_NCProperties":
                fits = kind == h5t.STRING and _is_root(node)
            case "_nc3_strict":
                fits = kind == h5t.INTEGER and _is_root(node)
            case _ if not is_array:
                fits = False
            case "_Netcdf4Dimid":
                fits = kind == h5t.INTEGER and attribute.shape in ((), (1,))
            case "REFERENCE_LIST":
                fits = is_scale and kind == h5t.COMPOUND
            case _ if attribute.shape != (len(node.shape),):
                fits = False
            case "_Netcdf4Coordinates":
                fits = kind == h5t.INTEGER
            case "DIMENSION_LIST":
                fits = kind == h5t.VLEN and datatype.get_super().get_class() == h5t.REFERENCE
            case _:
                fits = kind == h5t.STRING and datatype.is_variable_str() and any(texts(node, name))
        if fits:
            found.add(name)
    return found
