"""Reads HDF5, and netCDF-4, which is HDF5 with conventions for its dimensions.

Links are followed. What holds no values (a named type, a dataset with a null dataspace, a link that
leads nowhere) is an empty group, whose notes say what it was.
"""

import base64
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from posixpath import basename, dirname, join
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5l, h5t

from ..hdf5 import FILTER_ID
from ..meaning import as_cells, default_fill
from ..plugins.chunks import bound_of
from ..plugins.hdf5_parameters import unpack
from ..sources import is_url
from . import (
    hdf5_attributes,
    hdf5_axes,
    hdf5_comments,
    hdf5_released,
    hdf5_values,
    notes,
    signedness,
)
from .dataset import REFERS, Attributes, Dataset, Dimension, Stored, Streams, Variable
from .files import Files, open_binary
from .hdf5_cells import recast, swap_rows
from .hdf5_opening import open_file
from .hdf5_references import attribute_names, identity, named
from .hdf5_sources import filters, sources
from .hdf5_types import (
    default_type,
    describe,
    has_dtype,
    has_foreign_rows,
    has_references,
    is_text,
    plain_dtype,
    stored_dtype,
)
from .hdf5_values import Source
from .notes import Notes

HIDDEN_PREFIX = "_nc4_non_coord_"  # of a variable that shares its name with a dimension
BOOKKEEPING = {
    *("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"),
    *("_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict"),
}
_BYTES = "latin-1"


class _Member(NamedTuple):
    node: Any  # None for a link that is not followed
    address: bytes  # its path, as the file spells it
    link: Notes  # how it is reached, unless by its first hard link


def read(location: str, files: Files) -> Dataset:
    return _Reader(location, files).dataset


def is_netcdf(location: str, files: Files) -> bool:
    """Whether a file is to come back as netCDF-4, and not as plain HDF5."""
    return _Reader(location, files)._as_netcdf


class _Reader:
    def __init__(self, location: str, files: Files) -> None:
        self._location, self._files, self.dataset = location, files, Dataset()
        self._in_place = not is_url(location) and not files.is_copy(location)
        opened = files.open(open_file, location)
        self._entries = opened.entries
        self._file, self._paths = opened.file, opened.paths
        self._first, self._order = dict(self._paths.first), dict[str, list[str]]()
        self._members = {"": _Member(root := self._file["/"], b"/", {})}
        self._walk("", {identity(root.id)}, False)
        self._comments = {
            path: hdf5_comments.read(it.node) if it.node is not None else {}
            for path, it in self._members.items()
        }
        nodes = {path: it.node for path, it in self._members.items()}
        self._types = {k: it.id for k, it in nodes.items() if isinstance(it, h5py.Datatype)}
        self._arrays, self._axes = dict[str, Any](), dict[str, hdf5_axes.Axes]()
        for path, it in nodes.items():
            if isinstance(it, h5py.Dataset) and it.shape is not None:
                self._look_at(path, it)
        # A netCDF-4 file that is named as HDF5 is to come back as that.
        as_hdf5 = location.lower().endswith((".h5", ".hdf5", ".he5"))
        self._netcdf = self._is_marked_netcdf() or (not as_hdf5 and self._is_old_netcdf())
        self._as_netcdf = self._netcdf and not as_hdf5
        self._add_groups()
        self._add_variables()
        self._note_order()

    def _walk(self, path: str, around: set[Any], linked: bool) -> None:
        """In a linked group, links to groups are not followed, as paths could multiply."""
        group, address, _ = self._members[path]
        self._order[path] = [*(names := named(group.id))]
        for name, raw in names.items():
            inner = join(path, name)
            node, link = self._follow(group, raw, inner)
            is_group, again = isinstance(node, h5py.Group), "target" in link
            if again and is_group and (linked or identity(node.id) in around):
                node = None
            self._members[inner] = _Member(node, join(address, raw), link)
            if is_group and node is not None:
                self._walk(inner, around | {identity(node.id)}, linked or again)

    def _follow(self, group: Any, name: bytes, path: str) -> tuple[Any, Notes]:
        kind, link = group.id.links.get_info(name).type, dict[str, Any]()
        if kind == h5l.TYPE_SOFT:
            link["soft"] = group.id.links.get_val(name).decode(_BYTES)
        elif kind == h5l.TYPE_EXTERNAL:
            link["external"] = [it.decode(_BYTES) for it in group.id.links.get_val(name)]
        try:
            node = group[name] if self._in_place or "external" not in link else None
        except (KeyError, RuntimeError, OSError):
            if not link:
                raise
            node = None
        if node is None or (self._is_foreign(node) and not self._in_place):
            return None, link
        if self._is_foreign(node):
            self.dataset.companions.append(node.file.filename)
            if "external" not in link and self._is_foreign(group):
                link = {}  # its path is one in the other file
        if (first := self._first.setdefault(identity(node.id), path)) != path:
            link["target"] = first
        return node, link

    def _is_foreign(self, node: Any) -> bool:
        return bool(identity(node.id)[0] != identity(self._members[""].node.id)[0])

    def _look_at(self, path: str, array: Any) -> None:
        try:
            describe(array.id.get_type())
            rank = array.ndim + len(_cell_shape(array))
            self.dataset.companions += sources(array, self._in_place)
        except (LookupError, TypeError) as error:
            self.dataset.obstacles[path] = str(error)
        else:
            paths = None if self._is_foreign(array) else self._paths
            self._arrays[path], self._axes[path] = array, hdf5_axes.read(array, rank, paths)

    def _is_marked_netcdf(self) -> bool:
        return any(it in self._file.attrs for it in ("_NCProperties", "_nc3_strict")) or any(
            "_Netcdf4Dimid" in it.attrs for it in self._arrays.values()
        )

    def _is_old_netcdf(self) -> bool:
        """Before version 4.4.1, netCDF left no mark but its habits."""
        root, arrays = self._members[""].node, self._arrays.values()
        axes, attrs = self._axes.values(), (it.attrs for it in (root, *arrays))
        return (
            not any(self._comments.values())
            and bool(root.id.get_create_plist().get_link_creation_order())
            and any(it.is_scale for it in axes)
            and all(it.is_scale or all(it.scales) for it in axes)
            and all(_is_classic(it.get_id(k)) for it in attrs for k in {*it} - BOOKKEEPING)
        )

    def _attributes(self, path: str) -> Attributes:
        """With notes of the forms that a writer would not choose by itself."""
        (owner, address, link), said = self._members[path], self._comments[path]
        attrs, forms, netcdf_forms = dict[str, Any](), dict[str, Any](), dict[str, Any]()
        is_scale = path in self._axes and self._axes[path].is_scale
        for name, raw in named(attribute_names(owner) if owner is not None else ()).items():
            if name in BOOKKEEPING or (is_scale and name in ("CLASS", "NAME")):
                continue
            attribute = h5a.open(owner.id, raw)
            try:
                value, form = hdf5_attributes.read(attribute, self._namer(owner), self._as_netcdf)
            except (LookupError, TypeError) as error:
                self.dataset.obstacles[f"{path}@{name}"] = f"it is an attribute, and {error}"
                continue
            if name == "_FillValue" and isinstance(value, str) and self._holds_characters(path):
                value = value.encode() or b"\0"
            attrs[name] = value
            form |= {"name": raw.decode(_BYTES)} if raw != name.encode() else {}
            form |= {"named": at} if (at := self._type_path(attribute.get_type())) else {}
            if self._as_netcdf and not has_references(stored_dtype(attribute.get_type())):
                netcdf_forms[name] = _netcdf_form(name, value, form)
            elif form != hdf5_attributes.default_form(value):
                forms[name] = form
        for name in notes.part(said, "stand_ins"):
            forms.pop(name, None)
        attrs = hdf5_comments.restored(attrs, said)
        spelled = basename(address)
        own = {"attributes": forms, "link": link, "comment": said.get("comment")}
        own["name"] = spelled != basename(path).encode() and spelled.decode(_BYTES)
        attrs = notes.added(attrs, notes.HDF5, **{key: it for key, it in own.items() if it})
        return notes.added(attrs, notes.NETCDF, **_some(attributes=_some(**netcdf_forms)))

    def _holds_characters(self, path: str) -> bool:
        return path in self._arrays and stored_dtype(self._arrays[path].id.get_type()).kind == "S"

    def _namer(self, owner: Any) -> Any:
        return _refuse_reference if self._is_foreign(owner) else self._paths.text

    def _type_path(self, datatype: Any) -> str | None:
        if datatype.committed():
            return self._first.get(identity(datatype))
        equal = (path for path, it in self._types.items() if it == datatype)
        return next(equal, None) if self._as_netcdf else None

    def _add_groups(self) -> None:
        groups = self.dataset.groups
        for path, (node, _, _) in self._members.items():
            if path in self._arrays or path in self.dataset.obstacles:
                continue
            if path in self._types and self._as_netcdf:
                if not self._comments[path].get("invented"):
                    known = notes.get(groups[dirname(path)], notes.NETCDF).get("types", {})
                    types = known | {basename(path): describe(node.id)}
                    groups[dirname(path)] = notes.added(
                        groups[dirname(path)], notes.NETCDF, types=types
                    )
                continue
            own: Notes = {}
            if node is None:
                own = {"is": "link"}
            elif path in self._types:
                own = {"is": "type", "type": describe(node.id)}
            elif isinstance(node, h5py.Dataset):
                datatype = node.id.get_type()
                own = {"is": "null", "type": describe(datatype), "named": self._type_path(datatype)}
            groups[path] = notes.added(self._attributes(path), notes.HDF5, **own)
        if size := self._file.userblock_size:
            with open_binary(self._location) as file:
                block = base64.b64encode(file.read(size).rstrip(b"\0")).decode()
            groups[""] = notes.added(groups[""], notes.HDF5, user_block=[size, block])
        if "_nc3_strict" in self._file.attrs:
            groups[""] = notes.added(groups[""], notes.NETCDF, model="NETCDF4_CLASSIC")

    def _add_variables(self) -> None:
        dataset, axes, comments = self.dataset, self._axes, self._comments
        scales = {
            path: it
            for path, it in self._arrays.items()
            if axes[path].is_scale and "target" not in self._members[path].link
        }
        dimensions = hdf5_axes.Dimensions(dataset, scales, self._netcdf)
        lengths = {
            str(dim): length
            for path, it in self._arrays.items()
            for dim, length in zip(comments[path].get("dims", ()), it.shape)
        }
        dimensions.restore(comments, lengths)
        pieces, names = dict[Any, Any](), {}
        for path, array in self._arrays.items():
            if axes[path].bare:
                continue
            sizes = [Dimension(n, most is None) for n, most in zip(array.shape, array.maxshape)]
            sizes += map(Dimension, _cell_shape(array))
            dims = dimensions.of(path, array, axes[path], sizes, comments[path].get("dims"))
            try:
                variable = self._variable(path, array, dims)
            except LookupError as error:
                dataset.obstacles[path] = str(error)
                continue
            piece = pieces.setdefault(identity(array.id), variable.piece)
            names[path] = self._name(path)
            streams = variable.streams and variable.streams._replace(piece=piece)
            dataset.variables[names[path]] = replace(variable, piece=piece, streams=streams)
        for path, name in names.items():
            it = dataset.variables[name]
            shape = tuple(dataset.dimensions[dim].length for dim in it.dims)
            usual = self._as_netcdf or axes[path] == hdf5_axes.default(dataset, name)
            attrs = it.attrs if usual else notes.added(it.attrs, notes.HDF5, axes=axes[path])
            belonging = [*chain(*axes[path].scales), *_palettes(attrs)]
            if others := [at for at in belonging if at in dataset.variables and at not in it.dims]:
                attrs = {REFERS: others} | notes.added(
                    attrs, notes.HDF5, refers=REFERS not in attrs
                )
            dataset.variables[name] = replace(it, shape=shape, attrs=attrs)

    def _name(self, path: str) -> str:
        plain = join(dirname(path), basename(path).removeprefix(HIDDEN_PREFIX))
        return plain if (self._axes[plain].bare if plain in self._axes else self._netcdf) else path

    def _variable(self, path: str, array: Any, dims: tuple[str, ...]) -> Variable:
        datatype, attrs = array.id.get_type(), self._attributes(path)
        dtype, cell = plain_dtype(stored_dtype(datatype)).base, _cell_shape(array)
        parameters = filters(array).get(FILTER_ID)
        settings = None if parameters is None else unpack(parameters, with_chunks=False)[0]
        entry = self._entries.get(self._first[identity(array.id)])
        source = Source(self._location, self._members[path].address, self._in_place, entry)
        type_path = self._type_path(datatype)
        variable = Variable(
            dims,
            array.shape + cell,
            dtype,
            source.piece,
            attrs,
            array.chunks and array.chunks + cell,
            exact=h5py.check_enum_dtype(dtype) is not None or None,
            type_name=type_path and basename(type_path),
            stored=Stored(*bound_of(settings)) if settings else None,
            stored_size=partial(hdf5_values.stored_size, source),
        )
        own: Notes = {}
        if has_references(stored_dtype(datatype)):
            if self._is_foreign(array):
                _refuse_reference(None)
            for box in variable.boxes():
                source.cells(box, self._files)
            own["type"] = describe(datatype)
        elif is_text(dtype) or (dtype.kind == "S" and dtype.itemsize > 1):
            declared = hdf5_values.declared_encoding(attrs)
            if not source.decodes(declared, variable.boxes(), self._files):
                own["encoding"] = _BYTES
            source = replace(source, encoding=own.get("encoding", declared))
        if self._as_netcdf and "type" not in own:
            invented = type_path and self._comments.get(type_path, {}).get("invented")
            own["named"] = not invented and type_path
            own["big_endian"] = variable.numeric and stored_dtype(datatype).str[0] == ">"
            attrs = notes.added(attrs, notes.NETCDF, **_some(**own))
        else:
            if dtype.kind in "mM" or describe(datatype) != describe(default_type(dtype)):
                own["type"] = describe(datatype)
            if any(most not in (n, None) for n, most in zip(array.shape, array.maxshape)):
                own["limits"] = array.maxshape
            own["fill"] = not variable.numeric and _other_fill(array, dtype)
            attrs = notes.added(attrs, notes.HDF5, **_some(**own, named=type_path))
        fill = self._fill(path, variable, settings) if variable.numeric and not cell else None
        source = replace(source, padding=_padding(variable, fill))
        unfilled = array.id.get_create_plist().get_fill_time() == h5py.h5d.FILL_TIME_NEVER
        if self._as_netcdf and unfilled and (fill is not None or dtype == "S1"):
            attrs = notes.added(attrs, notes.NETCDF, no_fill=True)
        variable = replace(variable, piece=source.piece, attrs=attrs, fill=fill)
        if settings and [*filters(array)] in ([FILTER_ID], [FILTER_ID, h5py.h5z.FILTER_FLETCHER32]):
            streams = Streams(settings, array.fillvalue, source.stream, variable.piece)
            variable = replace(variable, streams=streams)
        return self._mended(signedness.noted(variable), stored_dtype(datatype))

    def _mended(self, variable: Variable, stored: Any) -> Variable:
        if not has_foreign_rows(stored) or not self._from_release:
            return variable
        mend = partial(swap_rows, dtype=stored)
        if self._compressed:
            return variable.mapped(mend, variable.dtype)
        return replace(variable, mend=mend)

    @cached_property
    def _from_release(self) -> bool:
        nodes = [it.node for it in self._members.values()]
        return not self._netcdf and hdf5_released.is_from_release(nodes, self._comments.values())

    @cached_property
    def _compressed(self) -> bool:
        return hdf5_released.is_compressed(self._arrays.values())

    def _fill(self, path: str, variable: Variable, settings: Any) -> Any:
        array, dtype = self._arrays[path], variable.dtype
        fills = [*as_cells(variable.attrs.get("_FillValue"), dtype)]
        if array.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
            fills.append(array.fillvalue)
        if fills or not self._netcdf:
            return (*fills, None)[0]
        if dtype.kind == "f":
            return default_fill(dtype)
        # netCDF4 masks the default even where cells are not filled. But integers that boundpack
        # has brought from another format, such as an image's, may well have that value.
        brought = self._comments[path].get("unmarked") or (
            settings and default_fill(dtype) not in settings.keep
        )
        return None if brought or dtype.itemsize == 1 else default_fill(dtype)

    def _note_order(self) -> None:
        """A writer puts groups first."""
        groups = self.dataset.groups
        for path, names in self._order.items() if not self._netcdf else ():
            kinds = [join(path, name) not in groups for name in names]
            if kinds != sorted(kinds):
                order = "name" if names == sorted(names) else names
                groups[path] = notes.added(groups[path], notes.HDF5, order=order)


def _some(**entries: Any) -> Notes:
    return {key: it for key, it in entries.items() if it}


def _other_fill(array: Any, dtype: Any) -> str | None:
    """Of cells that are no plain numbers, in hexadecimal. h5py can read none for rows or arrays."""
    if array.id.get_create_plist().fill_value_defined() != h5py.h5d.FILL_VALUE_USER_DEFINED:
        return None
    if not has_dtype(array.id.get_type()) or array.dtype.shape:
        return None
    if h5py.check_string_dtype(array.dtype):
        return bytes(array.fillvalue or b"").hex()
    if dtype.hasobject or dtype.kind in "mM" or array.id.get_type().get_class() == h5t.OPAQUE:
        return None
    return recast(np.asarray(array.fillvalue), dtype).tobytes().hex()


def _palettes(attrs: Attributes) -> list[str]:
    """Of an image."""
    found = attrs.get("PALETTE", [])
    return [str(it).removeprefix("/") for it in (found if isinstance(found, list) else [found])]


def _cell_shape(array: Any) -> tuple[int, ...]:
    return tuple(plain_dtype(stored_dtype(array.id.get_type())).shape)


def _refuse_reference(reference: Any) -> str:
    raise LookupError("it refers to objects of another file")


def _is_classic(attribute: Any) -> bool:
    """Whether netCDF would write an attribute so."""
    datatype = attribute.get_type()
    if datatype.get_class() == h5t.STRING:
        return not datatype.is_variable_str() and datatype.get_strpad() == h5t.STR_NULLTERM
    return attribute.shape is None or len(attribute.shape) == 1


def _netcdf_form(name: str, value: Any, form: Notes) -> Any:
    """Left to itself, netCDF4 writes a str as characters only if it is ASCII."""
    said = form["type"]
    if isinstance(said, str) or (name == "_FillValue" and said["class"] in ("string", "enum")):
        return None
    if said["class"] != "string" or "encoding" in form:
        return form
    usual = isinstance(value, bytes) or (isinstance(value, str) and value.isascii())
    if isinstance(value, list) or usual == bool(said["size"]):
        return None
    return "char" if said["size"] else "string"


def _padding(variable: Variable, fill: Any) -> Any:
    """What netCDF gives for the records that a variable lacks."""
    if variable.numeric:
        return default_fill(variable.dtype) if fill is None else fill
    declared = variable.attrs.get("_FillValue")
    if variable.dtype.kind == "S" or is_text(variable.dtype):
        return declared if isinstance(declared, str | bytes) else ""
    return None
