"""Writes plain HDF5, as the notes of `hdf5_reader` say where there are any."""

import base64
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from posixpath import basename, dirname, join
from typing import Any

import h5py
import numpy as np

from ...adapters.chunks import options_of
from ...hdf5 import options
from . import (
    cf,
    hdf5_attributes,
    hdf5_axes,
    hdf5_comments,
    hdf5_fills,
    hdf5_storage,
    notes,
    signedness,
)
from .dataset import NAMELESS, REFERS, Attributes, Dataset, Variable
from .hdf5_bookkeeping import BOOKKEEPING, OF_SCALES
from .hdf5_filling import Output, fill_in, open_to_write
from .hdf5_links import Links
from .hdf5_opening import DRAFT
from .hdf5_references import targets
from .hdf5_restoring import with_noted_type
from .hdf5_types import (
    build,
    default_type,
    describe,
    has_dtype,
    has_foreign_rows,
    stored_dtype,
)
from .names import free_name, unfit_names, without_zeros
from .notes import UNFIT, Notes
from .write_source import Feed

RESERVED = {"", DRAFT, *BOOKKEEPING}  # names of attributes
RESERVED_ON_SCALES = {*RESERVED, *OF_SCALES}
_MAX_AXES = 32
_USER_BLOCKS = [1 << bits for bits in range(9, 24)]  # the sizes behind which a file is recognised
_BYTES = "latin-1"
_OF_TYPES = ("type", "named", "fill", "limits")  # among a variable's notes


def counted_times(variable: Variable) -> Variable:
    """HDF5 has no type for times, so they become counts with CF's units."""
    if variable.dtype.kind not in "mM":
        return variable
    words = {"D": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}
    words |= {"us": "microsecond", "ns": "nanosecond"}
    if (unit := np.datetime_data(variable.dtype)[0]) not in words:
        unit = "D"
    variable = cf.converted(variable, np.dtype(f"{variable.dtype.kind}8[{unit}]"))
    units = f"{words[unit]}s" + " since 1970-01-01" * (variable.dtype.kind == "M")
    attrs = variable.attrs | {"units": units, "_FillValue": np.int64(np.iinfo(np.int64).min)}
    return replace(
        cf.converted(variable, np.dtype(np.int64)), attrs=attrs, fill=attrs["_FillValue"]
    )


def refusals(dataset: Dataset) -> dict[str, str]:
    found = unfit_names("HDF5", dataset, lambda it: it == "." or "\0" in it, ".zarr")
    for name, it in dataset.variables.items():
        try:
            default_type(it.dtype)
        except (TypeError, ValueError):
            found[name] = f"HDF5 has no type for {it.dtype}, but a .zarr has"
        if len(it.shape) > _MAX_AXES:
            found[name] = f"HDF5 allows {_MAX_AXES} axes, and a .zarr more"
    return found


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    dataset = dataset if feed.compressing else signedness.restored(dataset)
    links = Links(dataset, feed, os.path.dirname(path))
    with open_to_write(path, "w", feed.compressing, _user_block(dataset.groups[""])) as output:
        _Writer(output.file, dataset, feed, links).write(output)


def _user_block(attrs: Attributes) -> bytes:
    with suppress(*UNFIT):
        size, text = notes.get(attrs, notes.HDF5)["user_block"]
        if size in _USER_BLOCKS and len(block := base64.b64decode(text)) <= size:
            return block.ljust(size, b"\0")
    return b""


def put_in_order(group: Any, names: Iterable[str], spelled: Mapping[str, bytes]) -> None:
    """A link that is moved goes to the end."""
    spare = free_name("_", [*group]).encode()
    for name in names:
        group.id.links.move(name.encode(), group.id, spare)
        group.id.links.move(spare, group.id, spelled.get(name, name.encode()))


def create_dataset(
    file: Any, path: str, shape: Any, datatype: Any, fill: Any = None, **more: Any
) -> Any:
    """`fill` is a cell that is no plain number, and `more` are h5py's keywords."""
    create = partial(file.create_dataset, shape=shape, track_order=True, **more)
    if has_dtype(datatype) and fill is None:
        return create(path, dtype=h5py.Datatype(datatype))
    # h5py wants a type and a fill value that it knows, so a nameless dataset lends its properties.
    model = create(None, dtype=f"V{datatype.get_size()}").id
    space, properties = model.get_space(), model.get_create_plist()
    if fill is not None:
        convert = partial(hdf5_attributes.stored_cell, file, "utf-8")
        hdf5_fills.write(properties, datatype, fill, convert)
    h5py.h5d.create(file.id, path.encode(), datatype, space, properties)
    return file[path]


class _Writer:
    def __init__(self, file: Any, dataset: Dataset, feed: Feed, links: Links) -> None:
        self._file, self._dataset, self._feed, self._links = file, dataset, feed, links
        self._groups = {k: it for k, it in dataset.groups.items() if not links.within(k)}
        self._variables = {k: it for k, it in dataset.variables.items() if not links.within(k)}
        self._types, self._arrays = dict[str, Any](), dict[str, Any]()
        self._set_aside: dict[str, Notes] = {}  # of types that the filter cannot code

    def write(self, output: Output) -> None:
        file, dataset = self._file, self._dataset
        self._define_groups()
        for name in self._variables:
            self._need(name)
        arrays = {name: self._arrays[name] for name in self._variables}
        axes = {name: hdf5_axes.wanted(dataset, name) for name in arrays}
        self._links.write(file)
        hdf5_axes.write(file, dataset, axes)
        # Scales and labels cannot tell of every dimension, or of their order.
        named = not all(basename(it).startswith(NAMELESS) for it in dataset.dimensions)
        named &= not any(notes.HDF5 in it.attrs for it in dataset.variables.values())
        dimensions: dict[str, Notes] = {}
        for path, dimension in dataset.dimensions.items() if named else ():
            dimensions.setdefault(dirname(path), {})[basename(path)] = dimension
        for path, attrs in self._groups.items():
            self._describe(path, attrs, RESERVED, dimensions=dimensions.get(path))
        for path, it in self._variables.items():
            reserved = RESERVED_ON_SCALES if axes[path].is_scale else RESERVED
            # `hdf5_released` would otherwise take such rows for swapped.
            foreign = has_foreign_rows(stored_dtype(arrays[path].id.get_type()))
            more = {"true_rows": foreign} | hdf5_comments.of_variable(it)
            self._describe(path, it.attrs, reserved, dims=named and it.dims, **more)
        fill_in(arrays, output, self._variables, self._feed, notes.HDF5)
        self._arrange()

    def _define_groups(self) -> None:
        parents = {dirname(it) for it in (*self._dataset.groups, *self._dataset.variables)}
        nulls = {}
        for path, attrs in self._groups.items():
            said, datatype = notes.get(attrs, notes.HDF5), None
            with suppress(*UNFIT):
                datatype = None if path in parents else build(said["type"])
            if datatype is not None and said.get("is") == "type":
                datatype.commit(self._file.id, path.encode())
                self._types[path] = datatype
            elif datatype is not None:
                nulls[path] = datatype, said
            elif path:
                self._file.create_group(path, track_order=True)
        for path, (datatype, said) in nulls.items():
            create_dataset(self._file, path, None, self._shared(datatype, said))

    def _shared(self, datatype: Any, said: Any) -> Any:
        """The named type, if it is the same."""
        named = self._types.get(str(said.get("named")))
        return named if named is not None and describe(named) == describe(datatype) else datatype

    def _need(self, name: str) -> None:
        if name in self._variables and name not in self._arrays:
            self._arrays[name] = None  # in case notes lead in a circle
            self._arrays[name] = self._define(name, self._variables[name])

    def _define(self, name: str, variable: Variable) -> Any:
        said = notes.get(variable.attrs, notes.HDF5)
        if not (noted := with_noted_type(name, variable, self._feed)) and "type" in said:
            self._set_aside[name] = {key: it for key, it in said.items() if key in _OF_TYPES}
        variable, datatype = noted or (plain := counted_times(variable), default_type(plain.dtype))
        self._variables[name] = variable
        rank = len(variable.shape) + 1 - np.empty(0, stored_dtype(datatype)).ndim
        shape, dimensions = variable.shape[:rank], self._dataset.dimensions
        limits = [None if dimensions[it].unlimited else n for it, n in zip(variable.dims, shape)]
        with suppress(*UNFIT):
            pairs = zip(limits, said["limits"], strict=True)
            limits = [n if n is None else max(n, int(most or 0)) for n, most in pairs]
        more: dict[str, Any] = {"maxshape": tuple(limits)} if limits != [*shape] else {}
        referred: list[str] = []
        plain_numbers = variable.numeric and not self._feed.compressing
        fill = hdf5_storage.wanted_fill(variable) if plain_numbers else variable.fill
        if fill is not None and rank == len(variable.shape):
            more["fillvalue"] = fill
        elif not variable.numeric or rank < len(variable.shape):
            with suppress(*UNFIT):
                more["fill"] = hdf5_fills.from_note(said["fill"], datatype)
                referred += targets(more["fill"], stored_dtype(datatype))
        for path in referred:  # MATLAB's cell arrays are filled with a reference
            self._need(path)
        if (coding := self._feed.codings.get(name)) and 0 not in limits and rank:
            more["chunks"] = tuple(min(c, n or c) for c, n in zip(coding.chunks, limits))
            if coding.settings:
                more |= options(**options_of(coding.settings)) | {"fillvalue": coding.fill}
            elif not variable.dtype.hasobject:
                more |= {"compression": "gzip", "shuffle": True, "fletcher32": True}
        elif not self._feed.compressing:
            more |= hdf5_storage.for_h5py(hdf5_storage.wanted(variable, limits))
        return create_dataset(self._file, name, shape, self._shared(datatype, said), **more)

    def _describe(self, path: str, attrs: Attributes, reserved: set[str], **more: Any) -> None:
        owner, said = self._file[path or "/"], notes.get(attrs, notes.HDF5)
        if said.get("refers"):  # by its scales or its palette, which say so again
            attrs = {name: it for name, it in attrs.items() if name != REFERS}
        # Such a name is free if the original's attribute had it, and the scales have not taken it.
        own = BOOKKEEPING.intersection(notes.part(said, "attributes"))
        reserved = reserved - {name for name in own if name not in owner.attrs}
        store = self._feed.compressing
        held, comment = hdf5_comments.held("HDF5", attrs, path, reserved, without_zeros, store)
        for name, value in held.items():
            form, spelled = notes.part(notes.part(said, "attributes"), name), name.encode()
            if not (fitted := hdf5_attributes.fitted(value, form)):
                value, how = hdf5_comments.stand_in(value, netcdf=False)
                comment["stand_ins"] |= {name: how} if how else {}
                fitted = hdf5_attributes.fitted(value, hdf5_attributes.default_form(value))
            if not fitted:
                raise ValueError(f"HDF5 cannot hold the attribute {name!a} of /{path}")
            with suppress(*UNFIT):
                spelled = form["name"].encode(_BYTES)
            datatype, shape, cells = fitted
            hdf5_attributes.write(owner, spelled, self._shared(datatype, form), shape, cells)
        # The file itself now says the rest.
        link, rest = notes.part(said, "link"), self._set_aside.get(path, {})
        comment[notes.HDF5] = store and rest | ({"link": link} if "external" in link else {})
        hdf5_comments.write(owner, comment | more | {"comment": said.get("comment")})

    def _arrange(self) -> None:
        """Members get back their order and spelling."""
        everything = self._dataset.groups | {
            k: it.attrs for k, it in self._dataset.variables.items()
        }
        spelled: dict[str, dict[str, bytes]] = {}
        for path, attrs in everything.items():
            with suppress(*UNFIT):
                raw = notes.get(attrs, notes.HDF5)["name"].encode(_BYTES)
                spelled.setdefault(dirname(path), {})[basename(path)] = raw
        default = {path: place for place, path in enumerate(everything)}
        for path, attrs in reversed(self._groups.items()):
            if not isinstance(group := self._file[path or "/"], h5py.Group):
                continue
            order, names = notes.get(attrs, notes.HDF5).get("order"), [*group]
            places = {str(it): n for n, it in enumerate(order)} if isinstance(order, list) else {}
            usual = {it: default.get(join(path, it), len(default)) for it in names}
            wanted = sorted(names, key=lambda it: (places.get(it, len(places)), usual[it]))
            wanted = sorted(names) if order == "name" else wanted
            if wanted != names or path in spelled:
                put_in_order(group, wanted, spelled.get(path, {}))
