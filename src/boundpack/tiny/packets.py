"""MeshCore's chunks: a photo cut into radio packets with parity, and put together again."""

import secrets
import time
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._util.arguments import flag
from ..wire.pieces import Buffer, view_of
from .bundle import Bundle, is_damaged
from .install import PathLike

PACKET_BYTES = 163
BODY_BYTES, MAX_PACKETS = 158, 15

_HEADER_BYTES, _SENDER_BYTES = 4, 2
_Key = tuple[bytes, int, Hashable]  # sender, number and channel


def _prefix(sender: Buffer) -> bytes:
    if len(key := view_of(sender, "sender")) < _SENDER_BYTES:
        raise ValueError("sender must be a public key, or at least its first two bytes")
    return key[:_SENDER_BYTES].tobytes()


def _parity(bodies: Iterable[bytes]) -> int:
    """Of their lengths, in the lowest byte, and of their bytes."""
    parity = 0
    for body in bodies:
        parity ^= len(body) | int.from_bytes(body, "little") << 8
    return parity


def to_packets(
    blob: Buffer, *, sender: Buffer = b"\0\0", number: int | None = None, parity: bool = False
) -> list[bytes]:
    """Packets of at most 163 bytes, each with 158 of the photo's.

    Args:
        sender: Its public key, of which the first two bytes are sent.
        number: From 0 to 255; count up from one photo to the next. By default, a random one.
        parity: Adds a packet that makes up for the loss of any one.
    """
    data = view_of(blob, "a photo").tobytes()
    if len(data) not in range(1, (most := BODY_BYTES * MAX_PACKETS) + 1):
        raise ValueError(f"packets carry from 1 to {most:,} bytes, not {len(data):,}")
    if (number := secrets.randbelow(256) if number is None else number) not in range(256):
        raise ValueError(f"number must be from 0 to 255, not {number!r}")
    bodies = [data[at : at + BODY_BYTES] for at in range(0, len(data), BODY_BYTES)]
    extra = [_parity(bodies).to_bytes(1 + BODY_BYTES, "little")] * flag("parity", parity)
    start = _prefix(sender) + bytes([int(number)])
    return [
        start + bytes([index << 4 | len(bodies)]) + it for index, it in enumerate(bodies + extra)
    ]


class Message(NamedTuple):
    blob: bytes
    sender: bytes
    number: int
    channel: Hashable


@dataclass
class _Photo:
    count: int
    since: float
    bodies: dict[int, bytes] = field(default_factory=dict)  # the parity's index is the count
    is_mixed: bool = False  # whether enough packets have come, and made no sound photo

    def admits(self, count: int, index: int, body: bytes) -> bool:
        return count == self.count and self.bodies.get(index, body) == body

    def candidates(self) -> Iterator[list[bytes]]:
        """With a packet to spare, the parity can also stand in for a wrong one."""
        doubted = range(self.count) if len(self.bodies) > self.count else ()
        return filter(None, map(self._whole, [None, *doubted]))

    def _whole(self, without: int | None) -> list[bytes] | None:
        found = {at: it for at, it in self.bodies.items() if at not in (self.count, without)}
        if len(found) == self.count - 1 and self.count in self.bodies:
            (lost,) = set(range(self.count)) - found.keys()
            rest = _parity(found.values()) ^ int.from_bytes(self.bodies[self.count], "little")
            size, body = rest & 255, (rest >> 8).to_bytes(BODY_BYTES, "little")
            # Bytes past its length show that the packets are not all of one photo.
            if size <= BODY_BYTES and _is_sound(self.count, lost, size) and not any(body[size:]):
                found[lost] = body[:size]
        return [found[it] for it in range(self.count)] if len(found) == self.count else None


def _is_sound(count: int, index: int, size: int) -> bool:
    if index >= count:
        return index == count > 0 and size == 1 + BODY_BYTES
    return size == BODY_BYTES or (index == count - 1 and (index == 0) <= size < BODY_BYTES)


def is_packet(data: Buffer) -> bool:
    """Whether its length suits its place in a photo, which is all that can be told."""
    if not _HEADER_BYTES <= len(view := view_of(data, "a packet")) <= PACKET_BYTES:
        return False
    index, count = divmod(view[3], 16)
    return _is_sound(count, index, len(view) - _HEADER_BYTES)


class Reassembler:
    """Takes packets in any order, with repeats, from many senders, in bounded memory.

    Args:
        own: This radio's public key. Its own packets, which a mesh echoes, are ignored.
        patience: The seconds to wait for a photo after its first packet, and to remember it after
            its last.
        capacity: The most photos to wait for, and the most to remember. The oldest make room.
        bundle: As for `decode`. Packets have no check, so a photo of several is tried on this
            bundle, if it is one of that bundle's, before it is given out.
    """

    def __init__(
        self,
        own: Buffer | None = None,
        *,
        patience: float = 60,
        capacity: int = 8,
        bundle: Bundle | PathLike | None = None,
    ) -> None:
        if not (patience > 0 and capacity >= 1):
            raise ValueError(
                f"patience and capacity must be positive, not {patience} and {capacity}"
            )
        self._own = None if own is None else _prefix(own)
        self._patience, self._capacity = patience, capacity
        self._bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle, threads=1)
        self._waiting, self._finished = dict[_Key, _Photo](), dict[_Key, _Photo]()

    @property
    def missing(self) -> dict[_Key, list[int]]:
        """By sender, number and channel: the indices that each unfinished photo lacks.

        They are all of them if one is stale or damaged, since nothing tells which.
        """
        return {
            key: [index for index in range(it.count) if it.is_mixed or index not in it.bodies]
            for key, it in self._waiting.items()
        }

    def add(
        self, packet: Buffer, channel: Hashable = 0, *, now: float | None = None
    ) -> Message | None:
        """Returns a photo once, with the packet that completes it. Malformed packets are ignored.

        `now` is in seconds, for packets that were recorded earlier.
        """
        data, now = view_of(packet, "a packet"), time.monotonic() if now is None else now
        for photos in (self._waiting, self._finished):
            for old in [key for key, it in photos.items() if now - it.since >= self._patience]:
                del photos[old]
        if not is_packet(data):
            return None
        key, body = (data[:2].tobytes(), data[2], channel), data[_HEADER_BYTES:].tobytes()
        index, count = divmod(data[3], 16)
        if key[0] == self._own:
            return None
        if key in self._finished and self._finished[key].admits(count, index, body):
            return None
        self._finished.pop(key, None)
        photo = self._waiting.get(key)
        may_mend = photo and photo.is_mixed and photo.count == count
        if not photo or not (may_mend or photo.admits(count, index, body)):
            self._keep(self._waiting, key, photo := _Photo(count, now))
        if photo.bodies.get(index) == body:
            return None
        photo.bodies[index] = body
        if (bodies := self._checked(photo)) is None:
            return None
        del self._waiting[key]
        parity = _parity(bodies).to_bytes(1 + BODY_BYTES, "little")
        self._keep(self._finished, key, _Photo(count, now, dict(enumerate([*bodies, parity]))))
        return Message(b"".join(bodies), *key)

    def _checked(self, photo: _Photo) -> list[bytes] | None:
        for bodies in photo.candidates():
            if photo.count == 1 or not is_damaged(self._bundle, b"".join(bodies)):
                return bodies
            photo.is_mixed = True
        return None

    def _keep(self, photos: dict[_Key, _Photo], key: _Key, photo: _Photo) -> None:
        photos.pop(key, None)
        photos[key] = photo
        if len(photos) > self._capacity:
            del photos[next(iter(photos))]
