"""Reads HDF5, and netCDF-4, which is HDF5 with conventions for its dimensions."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from posixpath import basename, dirname, join
from typing import Any

import h5py
import numpy as np

from ..array.boxes import Box, shape_of, whole
from ..array.dtypes import Array
from ..hdf5 import FILTER_ID
from ..meaning import as_cells, default_fill
from ..plugins.chunks import bound_of
from ..plugins.hdf5_parameters import unpack
from ..sources import is_url
from .attributes import as_text
from .dataset import TEXT, Attributes, Dataset, Dimension, Piece, Stored, Variable, native, scopes
from .files import Files, open_binary, reading
from .names import free_name

HIDDEN_PREFIX = "_nc4_non_coord_"  # of a variable that shares its name with a dimension
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
BOOKKEEPING = {
    *("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"),
    *("_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict"),
}


@contextmanager
def _open(location: str) -> Iterator[Any]:
    with ExitStack() as stack:
        source = stack.enter_context(open_binary(location)) if is_url(location) else location
        # Boxes are made of whole chunks where they can be, so a cache would only hold memory.
        yield stack.enter_context(h5py.File(source, "r", rdcc_nbytes=0))


def read(location: str, files: Files) -> Dataset:
    return _Reader(location, files.open(_open, location)).dataset


class _Reader:
    def __init__(self, location: str, file: Any) -> None:
        self._location, self.dataset = location, Dataset()
        self._arrays: dict[str, Any] = {}
        self._types: dict[str, Any] = {}
        self._walk(file, "", [])
        self._netcdf = "_NCProperties" in file.attrs or any(
            "_Netcdf4Dimid" in it.attrs for it in self._arrays.values()
        )
        scales = {path: it for path, it in self._arrays.items() if self._is_dimension(it)}
        self._scales = {it.id: path for path, it in scales.items()}
        self._numbered = {_number(it): path for path, it in scales.items()}
        for path, it in sorted(scales.items(), key=lambda item: _number(item[1])):
            self.dataset.dimensions[path] = Dimension(it.shape[0], it.maxshape[0] is None)
        for path, array in self._arrays.items():
            if not _is_bare_dimension(array):
                self.dataset.variables[self._name(path)] = self._variable(path, array)
        # In netCDF, an unlimited dimension is as long as its longest variable.
        for name, it in self.dataset.variables.items():
            shape = tuple(self.dataset.dimensions[path].length for path in it.dims)
            self.dataset.variables[name] = replace(it, shape=shape)

    def _walk(self, group: Any, path: str, around: list[Any]) -> None:
        self.dataset.groups[path] = self._attributes(group, path)
        for name in group:
            inner, member = join(path, name), group.get(name)
            if isinstance(member, h5py.Datatype):
                self._types[name] = member.id
            elif isinstance(member, h5py.Dataset) and member.shape is not None:
                self._arrays[inner] = member
            elif isinstance(member, h5py.Group) and member.id not in [*around, group.id]:
                self._walk(member, inner, [*around, group.id])
            else:
                self._leave_out(f"{inner}, a link or dataset that leads to no values")

    def _name(self, path: str) -> str:
        plain = join(dirname(path), basename(path).removeprefix(HIDDEN_PREFIX))
        hidden = _is_bare_dimension(self._arrays[plain]) if plain in self._arrays else self._netcdf
        return plain if hidden else path

    def _leave_out(self, what: str) -> None:
        warnings.warn(f"{self._location}: left out {what}", stacklevel=2)

    def _is_dimension(self, array: Any) -> bool:
        return bool(array.is_scale and (array.ndim == 1 or "_Netcdf4Coordinates" in array.attrs))

    def _attributes(self, owner: Any, path: str) -> Attributes:
        scale = isinstance(owner, h5py.Dataset) and owner.is_scale
        attrs: Attributes = {}
        for name in owner.attrs:
            if name in BOOKKEEPING or (scale and name in ("CLASS", "NAME")):
                continue
            if _has_references(owner.attrs.get_id(name).dtype):
                self._leave_out(f"the attribute {name} of /{path}, which points into the file")
            elif isinstance(name, bytes):  # which is not UTF-8
                text = free_name(_as_string(name), {*attrs, *owner.attrs})
                attrs[text] = _value(owner.attrs[name])
            else:
                attrs[name] = _value(owner.attrs[name])
        return attrs

    def _dimension(self, path: str, array: Any, axis: int) -> str | None:
        found = None
        if axis == 0 and array.id in self._scales:
            found = path
        elif array.id in self._scales:
            found = self._numbered.get(int(array.attrs["_Netcdf4Coordinates"][axis]))
        elif len(array.dims[axis]):
            with suppress(RuntimeError, KeyError):  # the scale may have been deleted since
                found = self._scales.get(array.dims[axis][0].id)
        if found is None or dirname(found) not in scopes(dirname(path)):
            return None
        length, unlimited = self.dataset.dimensions[found]
        if unlimited and self._netcdf:
            self.dataset.dimensions[found] = Dimension(max(length, array.shape[axis]), True)
        elif length != array.shape[axis]:
            return None
        return found

    def _dims(self, path: str, array: Any) -> tuple[str, ...]:
        known = [self._dimension(path, array, axis) for axis in range(array.ndim)]
        rest = [axis for axis, it in enumerate(known) if it is None]
        others = iter(
            self.dataset.name_axes(
                dirname(path),
                [array.dims[axis].label for axis in rest],
                [Dimension(array.shape[axis], array.maxshape[axis] is None) for axis in rest],
            )
        )
        return tuple(it or next(others) for it in known)

    def _variable(self, path: str, array: Any) -> Variable:
        properties, attrs = array.id.get_create_plist(), self._attributes(array, path)
        filters = [properties.get_filter(n) for n in range(properties.get_nfilters())]
        dtype = TEXT if _is_text(array) else array.dtype
        variable = Variable(
            self._dims(path, array),
            array.shape,
            dtype if dtype.isnative else dtype.newbyteorder("="),
            partial(_refuse if _has_references(array.dtype) else _piece, self._location, path),
            attrs,
            array.chunks,
            exact=h5py.check_enum_dtype(dtype) is not None or None,
            type_name=next((k for k, it in self._types.items() if array.id.get_type() == it), None),
            stored=next((_stored(it[2]) for it in filters if it[0] == FILTER_ID), None),
            stored_size=partial(_stored_size, self._location, path),
        )
        if not variable.numeric:
            return variable
        fills = [*as_cells(attrs.get("_FillValue"), variable.dtype)]
        if properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
            fills.append(array.fillvalue)
        if self._netcdf and dtype.kind == "f":
            fills.append(default_fill(dtype))
        return replace(variable, fill=(*fills, None)[0])


def _number(scale: Any) -> int:
    return int(np.ravel(scale.attrs.get("_Netcdf4Dimid", -1))[0])


def _is_bare_dimension(array: Any) -> bool:
    return str(_value(array.attrs.get("NAME"))).startswith(BARE_DIMENSION)


def _is_text(array: Any) -> bool:
    return array.dtype.kind == "O" and h5py.check_string_dtype(array.dtype) is not None


def _has_references(dtype: Any) -> bool:
    if dtype.names:
        return any(_has_references(dtype[name].base) for name in dtype.names)
    inner = h5py.check_vlen_dtype(dtype)
    return bool(h5py.check_ref_dtype(dtype)) or (
        isinstance(inner, np.dtype) and _has_references(inner)
    )


def _value(value: Any) -> Any:
    """As netCDF's libraries give it: text as str, and a lone value as a scalar."""
    if isinstance(value, h5py.Empty):
        return "" if value.dtype.kind in "SO" else np.empty(0, value.dtype)
    if isinstance(value, np.ndarray) and value.shape == (1,):
        value = value[0]
    if isinstance(value, np.ndarray):
        return list(map(_value, value)) if value.dtype.kind in "SO" else native(value)
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    return as_text(bytes(value)) if isinstance(value, bytes) else value


def _stored_size(location: str, path: str, files: Files) -> int:
    return int(files.open(_open, location)[path].id.get_storage_size())


def _refuse(location: str, path: str, box: Box) -> Piece:
    raise ValueError(f"{path} points into {location}, so it cannot be copied: use exclude=")


def _piece(location: str, path: str, box: Box) -> Piece:
    return partial(_read, location, path, box)


def _read(location: str, path: str, box: Box, files: Files) -> Array:
    with reading(location):
        array = files.open(_open, location)[path]
        _load_filters(array)
        held = tuple(slice(min(it.start, n), min(it.stop, n)) for it, n in zip(box, array.shape))
        if array.dtype.kind == "O" and not box:
            values = np.empty((), array.dtype)
            values[()] = array[()]
        else:
            values = native(array[held])
        if held != box:
            values = _padded(values, box, array)
    return np.vectorize(_as_string, [TEXT])(values) if _is_text(array) else values


def _padded(values: Array, box: Box, array: Any) -> Array:
    padded = np.zeros(shape_of(box), values.dtype)
    if _is_text(array):
        padded.fill(b"")
    elif inner := h5py.check_vlen_dtype(array.dtype):
        padded.fill(np.empty(0, inner))
    else:
        padded[...] = array.fillvalue
    padded[whole(values.shape)] = values
    return padded


def _as_string(data: bytes) -> str:
    return text if isinstance(text := as_text(data), str) else text.decode("latin-1")


def _load_filters(array: Any) -> None:
    """netCDF may use zstd, bzip2 or blosc, which h5py's wheels lack."""
    properties = array.id.get_create_plist()
    numbers = [properties.get_filter(n)[0] for n in range(properties.get_nfilters())]
    if any(it > h5py.h5z.FILTER_SCALEOFFSET and it not in (FILTER_ID, 32000) for it in numbers):
        with suppress(ModuleNotFoundError):
            import_module("hdf5plugin")
    for number in numbers:
        if not h5py.h5z.filter_avail(number):
            raise ValueError(f"{array.name} needs the HDF5 filter {number}: try with hdf5plugin")


def _stored(parameters: Sequence[int]) -> Stored:
    return Stored(*bound_of(unpack(parameters, with_chunks=False)[0]))
