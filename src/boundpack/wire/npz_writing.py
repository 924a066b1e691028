"""Writes what `np.savez_compressed` would, on several threads."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._util.arguments import flag
from .._util.atomic import atomic_file
from .._util.bfloat16 import is_bfloat16
from .._util.workers import Workers
from ..operands import unmasked
from .archive import Archive, Piece
from .deflate import FASTEST, PIECE
from .npy import Header
from .pieces import Buffer, Pieces

_PIECES_PER_THREAD = 16  # that a streamed archive holds at a time


class Member(NamedTuple):
    name: str
    header: Header
    slabs: list[NDArray[Any]]


def npz(
    arrays: Mapping[str, ArrayLike], *, compress: bool = True, threads: int | None = None
) -> bytes:
    """An archive that `np.load` reads. Without `compress`, it is stored, as by `np.savez`."""
    with Workers(threads) as workers:
        buffers = npz_buffers(arrays, FASTEST * flag("compress", compress), workers)
        return Pieces(buffers).joined(workers)


def npz_buffers(arrays: Mapping[str, ArrayLike], level: int, workers: Workers) -> list[Buffer]:
    buffers: list[Buffer] = []
    _write(_members(arrays), buffers.append, level, workers, streamed=False)
    return buffers


def save_npz(
    file: str | os.PathLike[str] | BinaryIO,
    arrays: Mapping[str, ArrayLike],
    *,
    compress: bool = True,
    threads: int | None = None,
) -> None:
    """Streams an archive, in bounded memory, to a path or to anything with `write`.

    A path is used as it is, and its file appears whole or not at all.
    """
    members, level = _members(arrays), FASTEST * flag("compress", compress)
    if not isinstance(file, str | os.PathLike) and not hasattr(file, "write"):
        raise TypeError(f"file must be a path or a binary file, not {type(file).__name__}")
    opened = atomic_file(file) if isinstance(file, str | os.PathLike) else nullcontext(file)
    with Workers(threads) as workers, opened as target:
        _write(members, partial(_write_all, target), level, workers, streamed=True)


def _write_all(file: BinaryIO, data: Buffer) -> None:
    """An unbuffered file may take only a part. Many other writers return no count."""
    while data and (taken := file.write(data)) is not None:
        data = memoryview(data)[taken:]


def bytes_of(array: NDArray[Any]) -> memoryview:
    """In C order, and without a copy if they already lie so."""
    # Through void, since a copy of records leaves the gaps between their fields unset.
    cells = np.ascontiguousarray(array.view(np.dtype((np.void, array.itemsize))))
    return cells.reshape(-1).view(np.uint8).data


def _slabs(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    if array.nbytes <= PIECE or not array.ndim:
        yield from [array] * bool(array.nbytes)
        return
    array = array.reshape(-1) if array.flags.c_contiguous else array
    if rows := PIECE * len(array) // array.nbytes:
        yield from (array[at : at + rows] for at in range(0, len(array), rows))
    else:
        for at in range(len(array)):
            yield from _slabs(array[at, ...])


def _members(arrays: Mapping[str, ArrayLike]) -> list[Member]:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"arrays must map names to arrays, not be a {type(arrays).__name__}")
    return [_member(name, value) for name, value in arrays.items()]


def _member(name: str, value: ArrayLike) -> Member:
    if not isinstance(name, str):
        raise TypeError(f"an array's name must be a string, not {name!r}")
    encoded = f"{name}.npy".encode(errors="replace")
    if "\0" in name or len(encoded) > 0xFFFF or encoded.decode() != f"{name}.npy":
        raise ValueError(f"a ZIP file cannot hold the name {name[:80]!r}")
    array = unmasked(value, repr(name), "npz keeps no mask: store data and mask apart")
    if array.dtype.hasobject:
        raise TypeError(f"{name!r} has the dtype {array.dtype}, which npz could only pickle")
    if is_bfloat16(array.dtype):
        raise TypeError(f"{name!r} is bfloat16, for which npz has no name: convert it to float32")
    turned = array.flags.f_contiguous and not array.flags.c_contiguous
    slabs = list(_slabs(array.T if turned else array))
    return Member(name, Header(array.dtype, array.shape, turned), slabs)


def _write(
    members: list[Member],
    write: Callable[[Buffer], object],
    level: int,
    workers: Workers,
    streamed: bool,
) -> None:
    slabs = [it for member in members for it in member.slabs]
    batch = _PIECES_PER_THREAD * workers.count if streamed else max(len(slabs), 1)
    pieces = itertools.chain.from_iterable(
        workers.map(lambda it: Piece.of(bytes_of(it), level), slabs[at : at + batch])
        for at in range(0, len(slabs), batch)
    )
    archive = Archive(write, bool(level), streamed)
    for name, header, own in members:
        archive.add(name, header, itertools.islice(pieces, len(own)))
    archive.close()
