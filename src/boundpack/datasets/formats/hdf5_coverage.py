"""Which arrays of other HDF5 files one file takes in whole, by links or as virtual sources."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import h5py
from h5py import h5s


class Coverage:
    """Files are known by their last name, since HDF5 looks for them in several folders."""

    def __init__(self) -> None:
        self._linked = set[tuple[str, str]]()
        self._mapped = defaultdict[tuple[str, str], set[Any]](set)  # selections, as `_taken` gives
        self._series = set[tuple[str, str]]()  # patterns for the names of numbered sources

    def add(self, location: str, paths: Iterable[str]) -> None:
        """These arrays of that file are being copied."""
        with h5py.File(location, "r") as file:
            for array in (it for path in paths if isinstance(it := file.get(path), h5py.Dataset)):
                self._linked.add(_key(array.file.filename, array.name))
                properties = array.id.get_create_plist()
                for n in range(properties.get_virtual_count() if array.is_virtual else 0):
                    key = _key(
                        properties.get_virtual_filename(n), properties.get_virtual_dsetname(n)
                    )
                    if any("%b" in it for it in key):
                        self._series.add(key)
                    else:
                        self._mapped[key].add(_taken(properties, n))

    def covers(self, location: str, path: str, cells: int) -> bool:
        key = _key(location, path)
        taken = self._mapped[key]
        return (
            key in self._linked
            or None in taken
            or sum(count for _, count in taken) >= cells
            or any(all(map(_is_numbered, patterns, key)) for patterns in self._series)
        )


def _key(file: str, path: str) -> tuple[str, str]:
    return os.path.basename(file), path.lstrip("/")


def _is_numbered(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace("%b", r"\d+"), name))


def _taken(properties: Any, mapping: int) -> Any:
    """The corners of a mapping's selection in its source, and its cells. None for all there are."""
    mapped = properties.get_virtual_vspace(mapping)
    regular = mapped.get_select_type() == h5s.SEL_HYPERSLABS and mapped.is_regular_hyperslab()
    if regular and any(h5s.UNLIMITED in it for it in mapped.get_regular_hyperslab()):
        return None
    if not (count := mapped.get_select_npoints()):
        return (), 0
    source = properties.get_virtual_srcspace(mapping)
    return () if source.get_select_type() == h5s.SEL_ALL else source.get_select_bounds(), count
