"""What the inventories of Zarr stores and HDF5 files share.

An inventory is the converter's record of all that it wrote, so that a store can be checked without
its original. A stream's own checksums show that it is whole, but not that it is in its place.
"""

import hashlib
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ..._util.boxes import as_key, cut, whole
from ..._util.progress import Progress
from ...array import api
from ...errors import CorruptStreamError

# The note of each chunk that the converter writes. A chunk codec writes none, so a chunk with this
# note that is not the recorded one has come from another place or store.
MARK = b"\0"
DIGEST_BYTES = 8
MISPLACED = "it belongs in another place or store"


class Finding(NamedTuple):
    """Of a part that is not as the inventory says."""

    # "changed" is the legitimate work of another program, and "unknown" what cannot be checked.
    kind: Literal["damaged", "changed", "unknown"]
    where: str  # a variable, a chunk or a file, or empty for the whole
    what: str


def digest(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()[:DIGEST_BYTES]


def decode_all(
    source: bytes | str,
    threads: int | None = 1,
    models: Sequence[Path] = (),
    progress: Progress | None = None,
) -> None:
    """Raises if any byte of a stream is damaged. Only one part is in memory at a time."""
    with api.open(source, model=tuple(models) or None, threads=threads) as array:
        boxes = cut(whole(array.shape), array.part_shape) if 0 not in array.shape else []
        for count, box in enumerate(boxes, 1):
            array.read(as_key(box))
            if progress:
                progress.report(count / len(boxes))
        array._stream.verify(1, first=array._header.parts)  # the overviews, which no read touches


def stream_fault(stream: bytes, recorded: Container[bytes]) -> str | None:
    """Of a chunk that is not the one recorded for its place. None if a codec has rewritten it.

    `recorded` has the digests of all the store's chunks.
    """
    try:
        decode_all(stream)
        with api.open(stream) as array:
            if array._header.note == MARK or digest(stream) in recorded:
                return MISPLACED
    except CorruptStreamError as error:
        return str(error)
    return None
