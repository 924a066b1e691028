"""Makes the masks of `out` safe to write.

NumPy shares a mask in two ways. A view shares it along with the values, and must see a write. But
`-a`, `np.sin(a)` and `np.ma.array(values, mask=land)` share only the mask, and must not. An array
records neither, so where its mask has other holders, the garbage collector is asked for them.
"""

import gc
import sys
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.ma import MaskedArray, nomask

from .rules import overlaps_itself

_ONE_HOLDER = 2  # as `sys.getrefcount` has it, which counts its own argument


class _Search(NamedTuple):
    """One that found only views. It takes milliseconds, so it stands until the counts change."""

    counts: tuple[int, ...]
    largest: "weakref.ref[Any]"
    largest_count: int


_searches: dict[int, _Search] = {}  # by the id of a mask's root


def prepare_mask(out: Any, needed: bool) -> None:
    """Gives a masked array a mask of its own, unless the one that it has should be written."""
    if out._mask is nomask and not needed:
        return
    if not _is_writable(out._mask):
        _refuse_a_slice(out)
    elif _is_sole_holder(out) or _was_searched(out) or _writes_through(out):
        return
    out._mask, out._sharedmask = np.ma.getmaskarray(out).copy(), False


def _is_writable(mask: Any) -> bool:
    return (
        mask is not nomask
        and not overlaps_itself(mask.shape, mask.strides)
        and mask.flags.writeable
    )


def _root(array: Any) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _kinds(kind: Any) -> Iterator[type]:
    yield kind
    for narrower in kind.__subclasses__():
        yield from _kinds(narrower)


def _others(out: Any) -> list[Any]:
    """All masked arrays but that one. Another thread may be making one that has no mask yet."""
    found = gc.get_referrers(*_kinds(MaskedArray))
    return [
        it
        for it in found
        if issubclass(type(it), MaskedArray) and it is not out and hasattr(it, "_mask")
    ]


def _refuse_a_slice(out: Any) -> None:
    if out.nbytes < _root(out).nbytes and any(
        it.size > out.size and np.shares_memory(it, out) for it in _others(out)
    ):
        raise ValueError(
            "out is a slice of a masked array whose mask is absent or cannot be written: make "
            "that array with np.ma.masked_all"
        )


def _is_sole_holder(out: Any) -> bool:
    if sys.getrefcount(out._mask) != _ONE_HOLDER:
        return False
    return out._mask.base is None or (
        sys.getrefcount(out._mask.base) == _ONE_HOLDER and out._mask.base is _root(out._mask)
    )


def _counts(out: Any) -> tuple[int, ...]:
    roots = sys.getrefcount(_root(out._mask)), sys.getrefcount(_root(out))
    return id(_root(out)), sys.getrefcount(out._mask), *roots


def _holders(array: Any) -> int:
    """Of its mask, unless that is the root, which `_counts` covers."""
    return 0 if array._mask is _root(array._mask) else sys.getrefcount(array._mask)


def _was_searched(out: Any) -> bool:
    search = _searches.get(id(_root(out._mask)))
    if search is None or search.counts != _counts(out) or (largest := search.largest()) is None:
        return False
    return _holders(largest) == search.largest_count


def _writes_through(out: Any) -> bool:
    """Whether the mask belongs to an array that has out's values too."""
    counts, root = _counts(out), _root(out._mask)
    holders = [it for it in _others(out) if it._mask is not nomask and _root(it._mask) is root]
    views = [it for it in holders if _is_view(it, out)]
    if len(views) == len(holders):
        if views:
            _remember(root, counts, max(views, key=np.size))
        return bool(views) or _lies_in_a_pair(out)
    sharers = [it for it in holders if np.shares_memory(it._mask, out._mask)]
    related = [_is_view(it, out) for it in sharers]
    if any(related) and not all(related):
        raise ValueError(
            "out shares its mask both with a view and with an unrelated array, as a does with a[0] "
            "and -a: make the unrelated one a copy"
        )
    return all(related) and (bool(related) or _lies_in_a_pair(out))


def _is_view(it: Any, out: Any) -> bool:
    """Two rows of one buffer can each have been given the same mask."""
    return _root(it) is _root(out) and (
        it._mask.ctypes.data != out._mask.ctypes.data or it.ctypes.data == out.ctypes.data
    )


def _lies_in_a_pair(out: Any) -> bool:
    """Of buffers for values and flags: larger arrays, mapped files, or a tensor and its mask."""
    values, flags = _root(out), _root(out._mask)
    borrowed = not values.flags.owndata and not flags.flags.owndata
    return borrowed or bool(out.size < flags.size == values.size)


def _remember(root: Any, counts: tuple[int, ...], largest: Any) -> None:
    if id(root) not in _searches:
        weakref.finalize(root, _searches.pop, id(root), None)
    _searches[id(root)] = _Search(counts, weakref.ref(largest), _holders(largest))
