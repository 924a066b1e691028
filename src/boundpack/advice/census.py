"""Counts what the sources hold, and keeps a pool of their files that stands for them all."""

import hashlib
import heapq
import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from posixpath import basename, splitext
from typing import NamedTuple

from ..archive.trees import Item
from ..archive.walk import Sources
from ..datasets.folders import list_inputs, size_on_disk
from ..datasets.inputs import Choice
from .strata import Strata

_POOL = 50_000
_MAX_SUFFIXES = 1000
_OWN_SUFFIXES = 64  # that are sampled apart, since one kind may be copied and another shrink
_MONTH = re.compile(r"(?<!\d)\d{4}[-_./]?(0[1-9]|1[0-2])")  # in a date
_NUMBER = re.compile(r"\d+")
# A manifest's bytes: its own, and those of each line beside the paths and the variables.
_MANIFEST, _OF_A_FILE, _OF_ANOTHER = 140, 495, 160


class File(NamedTuple):
    locations: tuple[str, ...]  # several only if the user asks for a join
    path: str  # as a recipe's `files` sees it
    size: int
    weight: float  # the bytes that it stands for


@dataclass
class Census:
    files: int = 0
    nbytes: int = 0
    manifest: int = _MANIFEST  # bytes, if all files were copied
    pool: list[File] = field(default_factory=list)
    complete: bool = True  # whether the pool has every file that is not empty
    lone: bool = False  # whether the source is one file or store, and no tree
    idle: set[str] = field(default_factory=set)  # what was to be excluded, and is no file
    troubles: dict[str, str] = field(default_factory=dict)  # met in sampled files, by path

    def strata(self, families: int, least_share: float) -> tuple[list[File], Strata]:
        """The largest families of files are sampled apart, and the rest by their suffixes."""
        by_family, by_suffix = Counter[str](), Counter[str]()
        names = [(_suffix(it.path), _NUMBER.sub("#", it.path)) for it in self.pool]
        for file, (suffix, family) in zip(self.pool, names):
            by_family[family] += math.ceil(file.weight)
            by_suffix[suffix] += math.ceil(file.weight)
        least = least_share * self.nbytes
        apart = {name for name, size in by_family.most_common(families) if size >= least}
        known = dict(by_suffix.most_common(_OWN_SUFFIXES))
        # Neighbours are to be alike. A deflated file's size tells much of how it will shrink,
        # and so may the season.
        order = sorted(
            (
                (suffix * (suffix in known), family * (family in apart)),
                (family, round(32 * math.log(file.size)), _MONTH.findall(file.path)[-1:]),
                file.path,
                file,
            )
            for file, (suffix, family) in zip(self.pool, names)
        )
        files = [it[-1] for it in order]
        return files, Strata([it.weight for it in files], [it[0] for it in order])


def _suffix(path: str) -> str:
    return _NUMBER.sub("#", splitext(basename(path).removesuffix(".gz"))[1])


def take_census(locations: Sequence[str], choice: Choice, follow_links: bool) -> Census:
    """The pool is a priority sample: a file's chance to be in it grows with its size."""
    if choice.concat_dim:
        return _of_a_join(locations, choice)
    census, heap = Census(idle=set(choice.exclude)), list[tuple[float, File]]()
    totals, firsts, threshold = Counter[str](), dict[str, File](), 0.0
    for file in _files(locations, choice.exclude, follow_links, census):
        suffix = _suffix(file.path)
        suffix = suffix if suffix in totals or len(totals) < _MAX_SUFFIXES else ""
        totals[suffix] += file.size
        firsts.setdefault(suffix, file)
        digest = hashlib.blake2s(os.fsencode(file.path), digest_size=6).digest()
        entry = file.size * (1 << 48) / (int.from_bytes(digest) + 1), file
        if len(heap) < _POOL:
            heapq.heappush(heap, entry)
        else:
            threshold = max(threshold, heapq.heappushpop(heap, entry)[0])
    census.complete, census.pool = not threshold, [file for _, file in heap]
    if threshold:
        census.pool = _scaled(census.pool, threshold, totals, firsts)
    return census


def _scaled(
    pool: list[File], threshold: float, totals: Counter[str], firsts: dict[str, File]
) -> list[File]:
    """With weights that add up to the true bytes of each suffix."""
    kinds = {suffix: list[File]() for suffix in totals}
    for file in pool:
        kinds[suffix if (suffix := _suffix(file.path)) in totals else ""].append(file)
    scaled: list[File] = []
    for suffix, files in kinds.items():
        scaled += (it for it in files if it.size >= threshold)
        if rest := totals[suffix] - sum(it.size for it in files if it.size >= threshold):
            small = [it for it in files if it.size < threshold] or [firsts[suffix]]
            scaled += (it._replace(weight=rest / len(small)) for it in small)
    return scaled


def _files(
    locations: Sequence[str], exclude: Sequence[str], follow_links: bool, census: Census
) -> Iterator[File]:
    """Those that are not empty. The census counts all."""

    def unlisted(item: Item, error: Exception) -> None:
        warnings.warn(f"{item.path} is not counted: {error}", stacklevel=2)

    for root in locations:
        sources = Sources(root, exclude)
        for item in sources.items(unlisted):
            location = sources.tree.location(item.path)
            if item.kind == "link" and follow_links and _leads_out(location, sources.tree.root):
                item = replace(item, kind="file", size=os.path.getsize(location))
            if item.kind not in ("file", "store"):
                census.manifest += _OF_ANOTHER + len(item.path) + len(item.link or "")
                continue
            census.manifest += _OF_A_FILE + 2 * len(item.path)
            census.files, census.nbytes = census.files + 1, census.nbytes + max(item.size, 0)
            if item.size > 0:
                yield File((location,), item.path, item.size, item.size)
        census.idle &= sources.idle
        census.lone = len(locations) == 1 and sources.tree is not sources.named
    if census.lone and not census.nbytes:  # a web server need not list a store, or give sizes
        yield File((locations[0],), basename(locations[0].rstrip("/")), 1, 1)


def _leads_out(link: str, root: str) -> bool:
    return os.path.isfile(link) and not os.path.realpath(link).startswith(root + os.sep)


def _of_a_join(locations: Sequence[str], choice: Choice) -> Census:
    found = list_inputs(locations, choice.exclude, raw=choice.dtype is not None)
    size = size_on_disk(found.files)
    joined = File(tuple(found.files), basename(found.files[0]), max(size, 1), max(size, 1))
    idle = {*choice.exclude} - found.excluded
    return Census(len(found.files), size, 0, [joined], lone=True, idle=idle)
