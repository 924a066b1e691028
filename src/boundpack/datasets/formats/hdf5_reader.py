"""Reads HDF5, and netCDF-4, which is HDF5 with conventions for its dimensions.

Links are followed. What holds no values (a named type, a dataset with a null dataspace, a link that
leads nowhere) is an empty group, whose notes say what it was.
"""

import base64
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from posixpath import basename, dirname, join
from typing import Any

import h5py

from . import hdf5_annotations, hdf5_axes, hdf5_released, hdf5_variables, notes
from .dataset import REFERS, Attributes, Dataset, Dimension, Variable
from .files import Files
from .hdf5_cells import swap_rows
from .hdf5_opening import open_file
from .hdf5_seal import read_at, seal
from .hdf5_tree import Tree
from .hdf5_types import describe, has_foreign_rows
from .notes import Notes
from .raw import trailing

HIDDEN_PREFIX = "_nc4_non_coord_"  # of a variable that shares its name with a dimension


def read(location: str, files: Files) -> Dataset:
    return _Reader(Tree(location, files), files).dataset


def is_netcdf(location: str, files: Files) -> bool:
    """Whether a file is to come back as netCDF-4, and not as plain HDF5."""
    known = files.open(open_file, location).as_netcdf
    return Tree(location, files).as_netcdf if known is None else known


class _Reader:
    def __init__(self, tree: Tree, files: Files) -> None:
        self._tree, self._files = tree, files
        self.dataset = Dataset(obstacles=tree.obstacles, companions=tree.companions)
        tree.obstacles |= {k: "the store has lost it" for k, held in tree.opened.deleted() if held}
        self._add_groups()
        self._add_variables()
        self._note_order()
        self._look_at_ends()

    def _add_groups(self) -> None:
        tree, groups = self._tree, self.dataset.groups
        for path, (node, *_, comment) in tree.members.items():
            if path in tree.arrays or path in tree.obstacles:
                continue
            if path in tree.types and tree.as_netcdf:
                if not comment.get("invented"):
                    known = notes.get(groups[dirname(path)], notes.NETCDF).get("types", {})
                    types = known | {basename(path): describe(node.id)}
                    groups[dirname(path)] = notes.added(
                        groups[dirname(path)], notes.NETCDF, types=types
                    )
                continue
            own: Notes = {}
            if node is None:
                own = {"is": "link"}
            elif path in tree.types:
                own = {"is": "type", "type": describe(node.id)}
            elif isinstance(node, h5py.Dataset):
                datatype = node.id.get_type()
                own = {"is": "null", "type": describe(datatype), "named": tree.type_path(datatype)}
            groups[path] = notes.added(hdf5_annotations.read(tree, path), notes.HDF5, **own)
        if "_nc3_strict" in tree.members[""].bookkeeping:
            groups[""] = notes.added(groups[""], notes.NETCDF, model="NETCDF4_CLASSIC")

    def _add_variables(self) -> None:
        dataset, tree, members = self.dataset, self._tree, self._tree.members
        scales = {
            path: (it.node, members[path].bookkeeping)
            for path, it in tree.arrays.items()
            if it.axes.is_scale and "target" not in members[path].link
        }
        dimensions = hdf5_axes.Dimensions(dataset, scales, tree.netcdf)
        lengths = {
            str(dim): length
            for path, it in tree.arrays.items()
            for dim, length in zip(members[path].comment.get("dims", ()), it.node.shape)
        }
        dimensions.restore({path: it.comment for path, it in members.items()}, lengths)
        pieces, names = dict[Any, Any](), {}
        for path, (node, _, stored, cell, axes) in tree.arrays.items():
            if axes.bare:
                continue
            sizes = [Dimension(n, most is None) for n, most in zip(node.shape, node.maxshape)]
            sizes += map(Dimension, cell)
            dims = dimensions.of(path, node, axes, sizes, members[path].comment.get("dims"))
            try:
                variable = self._mended(hdf5_variables.read(tree, path, dims, self._files), stored)
            except LookupError as error:
                dataset.obstacles[path] = str(error)
                continue
            piece = pieces.setdefault(members[path].identity, variable.piece)
            streams = variable.streams and variable.streams._replace(piece=piece)
            names[path] = self._name(path)
            dataset.variables[names[path]] = replace(variable, piece=piece, streams=streams)
        for path, name in names.items():
            dataset.variables[name] = self._with_axes(name, tree.arrays[path].axes)

    def _with_axes(self, name: str, axes: hdf5_axes.Axes) -> Variable:
        """Once all the dimensions and variables are known."""
        dataset, variable = self.dataset, self.dataset.variables[name]
        attrs, dims = variable.attrs, variable.dims
        if not self._tree.as_netcdf and axes != hdf5_axes.default(dataset, name):
            attrs = notes.added(attrs, notes.HDF5, axes=axes)
        belonging = [*chain(*axes.scales), *_palettes(attrs)]
        if others := [it for it in belonging if it in dataset.variables and it not in dims]:
            attrs = {REFERS: others} | notes.added(attrs, notes.HDF5, refers=REFERS not in attrs)
        shape = tuple(dataset.dimensions[dim].length for dim in dims)
        return replace(variable, shape=shape, attrs=attrs)

    def _name(self, path: str) -> str:
        plain = join(dirname(path), basename(path).removeprefix(HIDDEN_PREFIX))
        namesake = self._tree.arrays.get(plain)
        return plain if (namesake.axes.bare if namesake else self._tree.netcdf) else path

    def _mended(self, variable: Variable, stored: Any) -> Variable:
        if not has_foreign_rows(stored) or not self._from_release:
            return variable
        mend = partial(swap_rows, dtype=stored)
        if self._compressed:
            return variable.mapped(mend, variable.dtype)
        return replace(variable, mend=mend)

    @cached_property
    def _from_release(self) -> bool:
        members = self._tree.members.values()
        nodes, comments = [it.node for it in members], [it.comment for it in members]
        return not self._tree.netcdf and hdf5_released.is_from_release(nodes, comments)

    @cached_property
    def _compressed(self) -> bool:
        return hdf5_released.is_compressed([it.node for it in self._tree.arrays.values()])

    def _note_order(self) -> None:
        """A writer puts groups first."""
        groups = self.dataset.groups
        for path, names in self._tree.order.items() if not self._tree.netcdf else ():
            kinds = [join(path, name) not in groups for name in names]
            if kinds != sorted(kinds):
                order = "name" if names == sorted(names) else names
                groups[path] = notes.added(groups[path], notes.HDF5, order=order)

    def _look_at_ends(self) -> None:
        """At what comes before HDF5's own bytes, and after them."""
        opened, groups = self._tree.opened, self.dataset.groups
        base, end, size, sealed = opened.ends
        end += 0 if sealed is None else len(seal(0))
        if end < size:
            self.dataset.obstacles |= trailing(self._tree.location, end)
        if base:
            with opened.raw() as raw:
                block = base64.b64encode(read_at(raw, 0, base).rstrip(b"\0")).decode()
            groups[""] = notes.added(groups[""], notes.HDF5, user_block=[base, block])


def _palettes(attrs: Attributes) -> list[str]:
    """Of an image."""
    found = attrs.get("PALETTE", [])
    return [str(it).removeprefix("/") for it in (found if isinstance(found, list) else [found])]
