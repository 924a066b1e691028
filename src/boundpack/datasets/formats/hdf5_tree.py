"""Walks an HDF5 file along its links, and finds whether it is netCDF-4."""

from posixpath import join
from typing import Any, NamedTuple

import h5py
from h5py import h5a, h5l, h5t

from ..._util.sources import is_url
from . import hdf5_axes, hdf5_bookkeeping, hdf5_comments
from .files import Files
from .hdf5_opening import open_file
from .hdf5_references import attribute_names, identity, named
from .hdf5_sources import sources
from .hdf5_types import describe, plain_dtype, stored_dtype
from .notes import Notes

_BYTES = "latin-1"
_NETCDF_MARKS = {"_NCProperties", "_nc3_strict", "_Netcdf4Dimid"}


class Member(NamedTuple):
    node: Any  # None for a link that is not followed
    address: bytes  # its path, as the file spells it
    link: Notes  # how it is reached, unless by its first hard link
    identity: Any
    attributes: dict[str, bytes]  # their names, and how the file spells them
    bookkeeping: set[str]  # those of them that the libraries keep
    comment: Notes


class Array(NamedTuple):
    """A dataset whose values can be read."""

    node: Any
    datatype: Any
    stored: Any  # the dtype as h5py reads it
    cell: tuple[int, ...]  # the shape of an array type
    axes: hdf5_axes.Axes


class Tree:
    """Everything is by path."""

    def __init__(self, location: str, files: Files) -> None:
        self.location, self.opened = location, files.open(open_file, location)
        self.in_place = not is_url(location) and not files.is_copy(location)
        self.entries = self.opened.entries  # first, since it fails on a damaged store
        self._nodes, self.first = self.opened.paths.nodes, dict(self.opened.paths.first)
        self._root = self._nodes[""]
        self.members = {"": self._member(self._root, b"/", {})}
        self.order = dict[str, list[str]]()  # of each group's members
        self.obstacles, self.companions = dict[str, str](), list[str]()
        self.types, self.arrays = dict[str, Any](), dict[str, Array]()
        self._walk("", {self.members[""].identity}, False)
        for path, it in self.members.items():
            if isinstance(it.node, h5py.Datatype):
                self.types[path] = it.node.id
            elif isinstance(it.node, h5py.Dataset) and it.node.shape is not None:
                self._look_at(path, it)
        # A netCDF-4 file that is named as HDF5 is to come back as that.
        as_hdf5 = location.lower().endswith((".h5", ".hdf5", ".he5"))
        marked = any(_NETCDF_MARKS & it.bookkeeping for it in self.members.values())
        self.netcdf = marked or (not as_hdf5 and self._is_old_netcdf())
        self.as_netcdf = self.opened.as_netcdf = self.netcdf and not as_hdf5

    def is_foreign(self, path: str) -> bool:
        """Whether it lies in another file."""
        return bool(self.members[path].identity[0] != self.members[""].identity[0])

    def name_of(self, path: str, reference: Any) -> str:
        """Of a reference that the member holds."""
        if self.is_foreign(path):
            raise LookupError("it refers to objects of another file")
        return self.opened.paths.text(reference)

    def type_path(self, datatype: Any) -> str | None:
        if datatype.committed():
            return self.first.get(identity(datatype))
        equal = (path for path, it in self.types.items() if it == datatype)
        return next(equal, None) if self.as_netcdf else None

    def _member(self, node: Any, address: bytes, link: Notes) -> Member:
        if node is None:
            return Member(None, address, link, None, {}, set(), {})
        names = named(attribute_names(node))
        kept = hdf5_bookkeeping.find(node, names)
        comment = hdf5_comments.read(node, names, self._root.id.get_comment(address))
        return Member(node, address, link, identity(node.id), names, kept, comment)

    def _walk(self, path: str, around: set[Any], linked: bool) -> None:
        """In a linked group, links to groups are not followed, as paths could multiply."""
        group = self.members[path]
        self.order[path] = [*(names := named(group.node.id))]
        for name, raw in names.items():
            inner = join(path, name)
            node, link = (
                (self._nodes[inner], {}) if inner in self._nodes else self._follow(path, raw, inner)
            )
            is_group, again = isinstance(node, h5py.Group), "target" in link
            if again and is_group and (linked or identity(node.id) in around):
                node = None
            self.members[inner] = member = self._member(node, join(group.address, raw), link)
            if is_group and node is not None:
                self._walk(inner, around | {member.identity}, linked or again)

    def _follow(self, parent: str, name: bytes, path: str) -> tuple[Any, Notes]:
        group = self.members[parent].node
        kind, link = group.id.links.get_info(name).type, dict[str, Any]()
        if kind == h5l.TYPE_SOFT:
            link["soft"] = group.id.links.get_val(name).decode(_BYTES)
        elif kind == h5l.TYPE_EXTERNAL:
            link["external"] = [it.decode(_BYTES) for it in group.id.links.get_val(name)]
        try:
            node = group[name] if self.in_place or "external" not in link else None
        except (KeyError, RuntimeError, OSError):
            if not link:
                raise
            node = None
        if node is None:
            return None, link
        if (found := identity(node.id))[0] != self.members[""].identity[0]:
            if not self.in_place:
                return None, link
            self.companions.append(node.file.filename)
            if "external" not in link and self.is_foreign(parent):
                link = {}  # its path is one in the other file
        if (first := self.first.setdefault(found, path)) != path:
            link["target"] = first
        return node, link

    def _look_at(self, path: str, member: Member) -> None:
        node = member.node
        try:
            describe(datatype := node.id.get_type())
            cell = tuple(plain_dtype(stored := stored_dtype(datatype)).shape)
            self.companions += sources(node, self.in_place)
        except (LookupError, TypeError) as error:
            self.obstacles[path] = str(error)
        else:
            paths = None if self.is_foreign(path) else self.opened.paths
            axes = hdf5_axes.read(node, node.ndim + len(cell), paths, member.bookkeeping)
            self.arrays[path] = Array(node, datatype, stored, cell, axes)
            # To read a virtual dataset through this handle would keep its sources open.
            self.opened.checked[member.address] = node if paths and not node.is_virtual else None

    def _is_old_netcdf(self) -> bool:
        """Before version 4.4.1, netCDF left no mark but its habits."""
        axes = [it.axes for it in self.arrays.values()]
        return (
            not any(it.comment for it in self.members.values())
            and bool(self._root.id.get_create_plist().get_link_creation_order())
            and any(it.is_scale for it in axes)
            and all(it.is_scale or all(it.scales) for it in axes)
            and all(
                _is_classic(h5a.open(it.node.id, raw))
                for it in map(self.members.__getitem__, ("", *self.arrays))
                for name, raw in it.attributes.items()
                if name not in it.bookkeeping
            )
        )


def _is_classic(attribute: Any) -> bool:
    """Whether netCDF would write an attribute so."""
    datatype = attribute.get_type()
    if datatype.get_class() == h5t.STRING:
        return not datatype.is_variable_str() and datatype.get_strpad() == h5t.STR_NULLTERM
    return attribute.shape is None or len(attribute.shape) == 1
