"""HDF5's references as text: an object's path, JSON for a region, and nothing for a null one."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from posixpath import join
from typing import Any

import h5py
import numpy as np
from h5py import h5, h5a, h5g, h5p, h5r, h5s

from ..._util.dtypes import Array
from .attributes import as_text
from .hdf5_cells import recast
from .names import free_name
from .notes import UNFIT


def identity(object_id: Any) -> tuple[Any, Any]:
    """The same by whichever link an object is reached."""
    status = h5g.get_objinfo(object_id)
    return status.fileno, status.objno


def attribute_names(node: Any) -> list[bytes]:
    """In the order in which they were made, if the file knows it."""
    names: list[bytes] = []
    if h5a.get_num_attrs(node.id):
        tracked = node.id.get_create_plist().get_attr_creation_order() & h5p.CRT_ORDER_TRACKED
        h5a.iterate(
            node.id, names.append, index_type=h5.INDEX_CRT_ORDER if tracked else h5.INDEX_NAME
        )
    return names


def named(spellings: Iterable[bytes]) -> dict[str, bytes]:
    """Of members or attributes. A name that is not UTF-8 is taken for Latin-1."""
    texts = {raw: as_text(raw) for raw in spellings}
    taken, names = {it for it in texts.values() if isinstance(it, str)}, {}
    for raw, text in texts.items():
        if isinstance(text, bytes):
            taken.add(text := free_name(raw.decode("latin-1"), taken))
        names[text] = raw
    return names


class Paths:
    """Finds objects' paths in one walk, where HDF5 would search the file for each."""

    def __init__(self, file: Any) -> None:
        self._file = file

    @cached_property
    def _walked(self) -> tuple[dict[tuple[Any, Any], str], dict[str, Any]]:
        paths, nodes = {identity((root := self._file["/"]).id): ""}, {"": root}

        def walk(group: Any, path: str) -> None:
            for name, raw in named(group.id).items():
                if group.id.links.get_info(raw).type == h5py.h5l.TYPE_HARD:
                    member, inner = group[raw], join(path, name)
                    if paths.setdefault(identity(member.id), inner) == inner:
                        nodes[inner] = member
                        if isinstance(member, h5py.Group):
                            walk(member, inner)

        walk(root, "")
        return paths, nodes

    @property
    def first(self) -> dict[tuple[Any, Any], str]:
        """By identity, the first path of hard links to each object."""
        return self._walked[0]

    @property
    def nodes(self) -> dict[str, Any]:
        """By those paths."""
        return self._walked[1]

    def text(self, reference: Any) -> str:
        """Raises LookupError if it leads nowhere."""
        if not reference:
            return ""
        try:
            path = "/" + self.first[identity(h5r.dereference(reference, self._file.id))]
        except (*UNFIT, OSError):
            raise LookupError("it refers to an object that is no longer in the file") from None
        if not isinstance(reference, h5py.RegionReference):
            return path
        space, region = h5r.get_region(reference, self._file.id), dict[str, Any](path=path)
        if (kind := space.get_select_type()) == h5s.SEL_POINTS:
            region["points"] = space.get_select_elem_pointlist().tolist()
        elif kind == h5s.SEL_HYPERSLABS and space.is_regular_hyperslab():
            start, stride, count, block = space.get_regular_hyperslab()
            region["slabs"] = [[start, count, stride, block]]
        elif kind != h5s.SEL_ALL:
            blocks = space.get_select_hyper_blocklist().tolist() if kind != h5s.SEL_NONE else []
            region["slabs"] = [[low, (np.subtract(high, low) + 1).tolist()] for low, high in blocks]
        return json.dumps(region)


def targets(cell: Array, dtype: Any) -> Iterator[str]:
    """The paths that the references in a cell name. `dtype` is as h5py has it."""
    found: list[str] = []

    def note(text: Any, its_dtype: Any) -> None:
        if (kind := h5py.check_ref_dtype(its_dtype)) and text:
            found.append(text if kind is h5py.Reference else json.loads(text)["path"])

    recast(cell, dtype.base, note)
    return (it.lstrip("/") for it in found)


def reference(file: Any, text: Any, dtype: Any) -> Any:
    """A null one, if what it names has been left out."""
    kind = h5py.check_ref_dtype(dtype)
    with suppress(*UNFIT):
        if kind is h5py.Reference:
            return file[text].ref if text else kind()
        region = json.loads(text)
        space = (array := file[region["path"]]).id.get_space()
        if "points" in region:
            space.select_elements(np.array(region["points"], np.uint64))
        elif "slabs" in region:
            space.select_none()
            for slab in region["slabs"]:
                space.select_hyperslab(*map(tuple, slab), op=h5s.SELECT_OR)
        return h5r.create(array.id, b".", h5r.DATASET_REGION, space)
    return kind()
