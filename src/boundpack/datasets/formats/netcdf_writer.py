"""Writes netCDF. Its library defines the file, and h5py, which takes whole chunks, fills it."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from posixpath import basename, dirname, join
from typing import Any

import h5py
import numpy as np

from ...adapters.chunks import options_of
from ...adapters.hdf5_library import Library
from ...hdf5 import _forget, set_filter
from ...meaning import as_cells, default_fill
from . import cf, hdf5_attributes, hdf5_comments, hdf5_storage, netcdf_models, notes, signedness
from .dataset import Attributes, Dataset, Variable
from .hdf5_filling import fill_in, open_to_write
from .hdf5_opening import DRAFT
from .hdf5_reader import HIDDEN_PREFIX
from .hdf5_types import describe, is_text
from .hdf5_writer import RESERVED_ON_SCALES, create_dataset, put_in_order
from .names import unfit_names
from .netcdf3 import library_lock, open_netcdf
from .netcdf_types import Types, is_definable, noted_type, noted_types, storable
from .notes import Notes
from .write_source import Feed

_RESERVED = {
    *RESERVED_ON_SCALES,
    *("_Format", "_IsNetcdf4", "_SuperblockVersion", "_Codecs"),
    *("_ARRAY_DIMENSIONS", "_NCZARR_ATTR"),
    *("_nczarr_array", "_nczarr_attr", "_nczarr_group", "_nczarr_superblock"),
}
_ILLEGAL = re.compile(r"^[^\w\x80-\U0010ffff]|[\x00-\x1f\x7f/]| \Z")
_LONGEST_NAME = 255  # bytes
_MAX_AXES = 32
_ROOM = "boundpack_room"  # an attribute that keeps room in a header


def _spelled(name: str) -> str:
    """netCDF joins letters with their accents."""
    legal = _ILLEGAL.sub("_", unicodedata.normalize("NFC", name))
    return legal.encode()[:_LONGEST_NAME].decode(errors="ignore")


def refusals(dataset: Dataset) -> dict[str, str]:
    found = unfit_names(
        "netCDF", dataset, lambda it: _spelled(it) != it or it.startswith(HIDDEN_PREFIX), ".h5"
    )
    types = noted_types(dataset)
    for name, it in dataset.variables.items():
        if not is_definable(storable(it).dtype) and not noted_type(it, types):
            cells = "rows of that kind" if it.dtype.kind == "O" else it.dtype
            found[name] = f"netCDF has no type for {cells}, but a .h5 has"
        elif len(it.shape) > _MAX_AXES:
            found[name] = f"netCDF allows {_MAX_AXES} axes, and a .zarr more"
    for path in dataset.dimensions.keys() & dataset.groups.keys():
        found[path] = "netCDF cannot give a group the name of a dimension, but a .h5 can"
    return found


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    dataset = replace(dataset, variables={k: storable(it) for k, it in dataset.variables.items()})
    dataset = dataset if feed.compressing else signedness.restored(dataset)
    model: Any = "NETCDF4" if feed.compressing else netcdf_models.choose(dataset)
    with _naming("the file"):
        with library_lock:
            file = open_netcdf(path, "w", format=model, auto_complex=model == "NETCDF4")
        try:
            with library_lock:
                writer = _Writer(file, dataset, feed)
            if model.startswith("NETCDF3"):
                return writer.fill_classic()
        finally:
            with library_lock:
                _forget(file)  # if closing fails, it counts as open
                file.close()
    with open_to_write(path, "r+", feed.compressing) as output:
        fill_in(writer.finish(output.file), output, dataset.variables, feed, notes.NETCDF)


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AttributeError, TypeError) as error:
        # The library passes on the system's errors in the system's words.
        from_system = type(error) is RuntimeError and not str(error).startswith("NetCDF")
        if from_system or "HDF error" in str(error):
            raise OSError(f"netCDF could not write {what} ({error}): is the disk full?") from error
        raise ValueError(f"netCDF cannot hold {what} ({error}): write a .h5 instead") from error


class _Writer:
    def __init__(self, file: Any, dataset: Dataset, feed: Feed) -> None:
        """Defines all that the library can."""
        self._file, self._dataset, self._feed = file, dataset, feed
        self._classic = file.data_model.startswith("NETCDF3")
        self._takes_late_fill = file.data_model != "NETCDF4_CLASSIC"
        self._comments: dict[str, Notes] = {}
        self._left = set[str]()  # variables, for HDF5 to define
        self._late: list[tuple[str, str, Any, Notes]] = []  # attributes, for HDF5 to write
        groups, dimensions = {"": file}, {}
        if not self._classic:
            file.setncattr(DRAFT, np.int8(1))
        for name in filter(None, dataset.groups):
            with _naming(f"the group /{name}"):
                groups[name] = groups[dirname(name)].createGroup(basename(name))
        for name, (length, unlimited) in dataset.dimensions.items():
            with _naming(f"the dimension {name}"):
                create = groups[dirname(name)].createDimension
                dimensions[name] = create(basename(name), None if unlimited else length)
        self._types = Types(dataset, groups)
        for name, attrs in dataset.groups.items():
            with _naming(f"the group /{name}"):
                self._set_attributes(groups[name], attrs, name)
        if self._classic:
            # Each time that the header outgrows its room, the library moves all the values.
            file.set_fill_off()
            file.setncattr(_ROOM, np.zeros(netcdf_models.header_size(dataset), np.int8))
        for name, variable in dataset.variables.items():
            with _naming(f"the variable {name}"):
                dims = [dimensions[it] for it in variable.dims]
                self._define(groups[dirname(name)], name, variable, dims)
            self._comments[name] |= hdf5_comments.of_variable(variable)
        self._free_room()

    def _free_room(self) -> None:
        if self._classic and _ROOM in self._file.ncattrs():
            self._file.delncattr(_ROOM)

    def _define(self, group: Any, name: str, variable: Variable, dims: list[Any]) -> None:
        attrs, more, coding = dict(variable.attrs), dict[str, Any](), self._feed.codings.get(name)
        if (datatype := self._types.of(name, variable)) is None or self._own_fill(
            variable
        ) is not None:
            self._left.add(name)
            return self._set_attributes(None, attrs, name)
        fill, plain = attrs.get("_FillValue"), isinstance(datatype, np.dtype)
        if variable.numeric:
            fill = (*as_cells(fill, variable.dtype), None)[0]
        elif not is_text(variable.dtype) and not (datatype == "S1" and _is_character(fill)):
            fill = None
        if variable.numeric and plain and fill is not None and self._takes_late_fill:
            attrs["_FillValue"] = fill  # which so keeps its place among the others
        elif fill is not None and (variable.numeric or isinstance(fill, str | bytes)):
            more["fill_value"] = fill
            del attrs["_FillValue"]
        else:
            fill = None
        unmarked = variable.numeric and cf.netcdf_fill(variable) is None
        # A store is filled, so that it can be appended to.
        no_fill = notes.get(attrs, notes.NETCDF).get("no_fill") and not self._feed.compressing
        if unmarked or (no_fill and "fill_value" not in more):
            more["fill_value"] = False
        if variable.numeric and fill is None:
            own = 0 if variable.fill is None else variable.fill
            if own != (0 if unmarked and plain else default_fill(variable.dtype)):
                attrs = hdf5_storage.with_fill(attrs, own)
        big_endian = notes.get(attrs, notes.NETCDF).get("big_endian") and not self._classic
        if big_endian and plain and variable.numeric:
            datatype, more["endian"] = datatype.newbyteorder(">"), "big"
        if coding:
            more["chunksizes"] = coding.chunks
            if not coding.settings and not variable.dtype.hasobject:
                more |= {"compression": "zlib", "fletcher32": True}
        # netCDF has no filters for cells that vary in length.
        if storage := self._storage(variable):
            more |= (
                {"chunksizes": storage.chunks}
                if variable.dtype.hasobject
                else hdf5_storage.for_netcdf(storage, self._file)
            )
        made = group.createVariable(basename(name), datatype, dims, **more)
        if more.get("shuffle") and not made.filters()["shuffle"]:
            _shuffle(made)
        self._free_room()
        if coding and coding.settings:
            set_filter(made, **options_of(coding.settings), physical=False)
        self._set_attributes(made, attrs, name, unfit_fill=fill is None)
        self._comments[name]["unmarked"] = unmarked and variable.dtype.itemsize > 1

    def _limits(self, variable: Variable) -> tuple[int | None, ...]:
        dimensions = (self._dataset.dimensions[it] for it in variable.dims)
        return tuple(None if unlimited else length for length, unlimited in dimensions)

    def _storage(self, variable: Variable) -> hdf5_storage.Storage | None:
        plain = not (self._feed.compressing or self._classic)
        return hdf5_storage.wanted(variable, self._limits(variable)) if plain else None

    def _own_fill(self, variable: Variable) -> Any:
        """That of a user-defined type, which netCDF4 cannot set unless it is an enumeration."""
        if variable.numeric or not (path := noted_type(variable, self._types.noted)):
            return None
        form = {"type": describe(self._types.noted[path]), "shape": []}
        fitted = hdf5_attributes.fitted(variable.attrs.get("_FillValue"), form)
        return fitted and fitted[2]

    def _set_attributes(
        self, owner: Any, attrs: Attributes, path: str, unfit_fill: bool = False
    ) -> None:
        said = notes.get(attrs, notes.NETCDF)
        forms = notes.part(said, "attributes")
        fitted = {k: it for k in forms if (it := hdf5_attributes.fitted(attrs.get(k), forms[k]))}
        reserved = _RESERVED | ({"_FillValue"} - {*fitted} if unfit_fill else set())
        if not self._feed.compressing:  # netCDF takes it for an attribute like any other
            reserved -= {"DIMENSION_LABELS"}
        held, comment = hdf5_comments.held(
            "netCDF", attrs, path, reserved, _spelled, self._feed.compressing
        )
        # The file itself now says the rest.
        rest = {key: said[key] for key in ("model", "unsigned", "no_fill") if key in said}
        comment[notes.NETCDF] = self._feed.compressing and rest
        self._comments[path] = comment
        for name, value in held.items():
            if name in fitted:
                self._late.append((path, name, fitted[name], forms[name]))
                continue
            form = forms.get(comment["names"].get(name, name))
            value, how = hdf5_comments.stand_in(value, netcdf=True)
            comment["stand_ins"] |= {name: how} if how else {}
            if owner is None:
                self._late.append((path, name, _as_netcdf_would(value, form), {}))
            elif isinstance(value, list) or (form == "string" and isinstance(value, str | bytes)):
                owner.setncattr_string(name, value)
            elif form == "char" and isinstance(value, str):
                owner.setncatts({name: value.encode()})
            else:
                owner.setncatts({name: value})

    def fill_classic(self) -> None:
        for name, variable in self._dataset.variables.items():
            with library_lock:
                made = self._file.variables[name]
                made.set_auto_maskandscale(False)
                made.set_auto_chartostring(False)
            for box, values in self._feed.values(variable):
                with library_lock:
                    made[box or ...] = values

    def finish(self, file: Any) -> dict[str, Any]:
        """Adds through HDF5 what the library could not. Returns each variable's dataset."""
        dataset, arrays = self._dataset, {}
        del file.attrs[DRAFT]
        for path, datatype in self._types.for_hdf5.items():
            datatype.commit(file.id, path.encode())
        for name, variable in dataset.variables.items():
            hidden = join(dirname(name), HIDDEN_PREFIX + basename(name))
            if name in self._left:
                self._define_in_hdf5(file, hidden if name in file else name, variable)
            arrays[name] = file[hidden if hidden in file else name]
        for group in {*map(dirname, self._left)}:
            names = [basename(it.name) for k, it in arrays.items() if dirname(k) == group]
            put_in_order(file[group or "/"], names, {})
        owners = {path: file[path or "/"] for path in dataset.groups} | arrays
        for path, name, (datatype, shape, cells), form in self._late:
            if (named := form.get("named")) in self._types.noted and file[named].id == datatype:
                datatype = file[named].id
            hdf5_attributes.write(owners[path], name.encode(), datatype, shape, cells)
        for path, (length, unlimited) in dataset.dimensions.items():
            if not length and not unlimited:  # which netCDF cannot say
                said = self._comments[dirname(path)].setdefault("dimensions", {})
                said[basename(path)] = length, unlimited
        for path, comment in self._comments.items():
            hdf5_comments.write(owners[path], comment)
        for path in self._types.invented.values():
            hdf5_comments.write(file[path], {"invented": True})
        return arrays

    def _define_in_hdf5(self, file: Any, name: str, variable: Variable) -> None:
        datatype = file[noted_type(variable, self._types.noted)].id
        more = {"maxshape": limits} if None in (limits := self._limits(variable)) else {}
        more |= hdf5_storage.for_h5py(self._storage(variable))
        array = create_dataset(
            file, name, variable.shape, datatype, self._own_fill(variable), **more
        )
        for axis, path in enumerate(variable.dims):
            h5py.h5ds.attach_scale(array.id, file[path].id, axis)


def _shuffle(variable: Any) -> None:
    """netCDF4 asks its library for this only along with deflate."""
    calls = Library(import_module("netCDF4._netCDF4")).calls
    if status := calls.nc_def_var_deflate(variable._grpid, variable._varid, True, False, 0):
        raise RuntimeError(f"NetCDF: error {status}")


def _is_character(value: Any) -> bool:
    data = value.encode() if isinstance(value, str) else value
    return isinstance(data, bytes) and len(data) <= 1


def _as_netcdf_would(value: Any, form: Any) -> Any:
    """An attribute's type, shape and cells."""
    if isinstance(value, str | bytes) and form != "string":
        value = value.encode() if isinstance(value, str) else value
    else:
        value = [value] if isinstance(value, str) or not np.ndim(value) else value
    return hdf5_attributes.fitted(value, hdf5_attributes.default_form(value))
