"""HDF5's references as text: an object's path, JSON for a region, and nothing for a null one."""

import json
from contextlib import suppress
from functools import cached_property
from posixpath import join
from typing import Any

import h5py
import numpy as np
from h5py import h5g, h5r, h5s

from .names import free_name
from .notes import UNFIT


def identity(object_id: Any) -> tuple[Any, Any]:
    """The same by whichever link an object is reached."""
    status = h5g.get_objinfo(object_id)
    return status.fileno, status.objno


def named(owner: Any) -> dict[str, bytes]:
    """A group's members or an object's `attrs`. A name that is not UTF-8 is taken for Latin-1."""
    taken, names = {*owner}, {}
    for name in owner:
        if isinstance(name, bytes):
            taken.add(text := free_name(name.decode("latin-1"), taken))
            names[text] = name
        else:
            names[name] = name.encode()
    return names


class Paths:
    """Finds objects' paths in one walk, where HDF5 would search the file for each."""

    def __init__(self, file: Any) -> None:
        self._file = file

    @cached_property
    def first(self) -> dict[tuple[Any, Any], str]:
        """By identity, the first path of hard links to each object."""
        paths = {identity((root := self._file["/"]).id): ""}

        def walk(group: Any, path: str) -> None:
            for name, raw in named(group).items():
                if group.id.links.get_info(raw).type == h5py.h5l.TYPE_HARD:
                    member, inner = group[raw], join(path, name)
                    new = paths.setdefault(identity(member.id), inner) == inner
                    if new and isinstance(member, h5py.Group):
                        walk(member, inner)

        walk(root, "")
        return paths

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
