"""A dataset's chunks as they are stored, and whether each is the one that belongs in its place."""

from math import prod
from typing import Any, NamedTuple

from ..._util.boxes import Shape
from ...hdf5 import FILTER_ID
from .hdf5_opening import OpenFile
from .hdf5_record import ABSENT
from .hdf5_sources import filters
from .inventory import digest, stream_fault


class Chunk(NamedTuple):
    skipped: int  # a bit for each filter that it has not been through
    data: bytes


def stored(array: Any, corner: Shape) -> Chunk | None:
    """None if it was never written, or is lost."""
    # HDF5 gives no size, and no error either, for the chunks of a dataset that has none at all.
    if not array.id.chunk_iter(lambda first: True):
        return None
    try:
        return Chunk(*array.id.read_direct_chunk(corner))
    except RuntimeError as error:
        if "not allocated" not in str(error):
            raise
        return None


def is_recorded(chunk: Chunk | None, recorded: bytes) -> bool:
    if chunk is None:
        return recorded == ABSENT
    return not chunk.skipped and digest(chunk.data) == recorded


def fault(opened: OpenFile, array: Any, chunk: Chunk | None) -> str | None:
    """Of a chunk that is not the recorded one. None if another program may have written it.

    HDF5's own filters find the rest when they read it.
    """
    assert opened.inventory
    if chunk is None:
        return "it is lost"
    if chunk.skipped:
        if len(chunk.data) != prod(array.chunks) * array.id.get_type().get_size():
            return "its entry in the index is damaged"
    elif FILTER_ID in filters(array):
        if found := stream_fault(chunk.data, opened.inventory):
            return found
    elif not opened.sealed and _has_moved(opened, chunk):
        return "it belongs in another place"
    return "it is not the one that was written" if opened.sealed else None


def _has_moved(opened: OpenFile, chunk: Chunk) -> bool:
    """Equal values give equal chunks, so it has not if it is still in a place of its own."""
    assert opened.inventory
    nodes, moved = opened.recorded_nodes, False
    for entry, corner in opened.inventory.places(digest(chunk.data)):
        if entry.path not in nodes or stored(nodes[entry.path], corner) == chunk:
            return False
        moved = True
    return moved


def name(path: str, corner: Shape) -> str:
    return f"the chunk of {path} at ({', '.join(map(str, corner))})"
