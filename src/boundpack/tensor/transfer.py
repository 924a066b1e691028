"""Passes forms to other processes over a Unix socket."""

import array
import os
import socket
import struct
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from ..errors import expect
from ..memory.base import Memory
from . import kinds
from .descriptors import describe, rebuild
from .form import Form

_HEAD = struct.Struct("<4sI")  # the magic, and the descriptor's length
_MAGIC = b"\x89BPT"
_MAX_BYTES, _MAX_PACKET = 1 << 24, 1 << 18
_NOTES_BYTES = 1024  # for the descriptors, and any credentials that come with them


def settled(form: Form) -> str:
    """The descriptor, once the GPU's writes are over, since their events stay in this process."""
    for memory in form.memories:
        memory.fence.wait()
    return describe(form)


def adopt_all(fds: Iterable[int]) -> list[Memory]:
    """Takes the descriptors, and closes them all even on failure."""
    waiting, memories = list(fds), []
    try:
        while waiting:
            memories.append(kinds.adopt(waiting.pop(0)))
    finally:
        for fd in waiting:
            os.close(fd)
    return memories


def _check(channel: Any) -> None:
    unix = getattr(socket, "AF_UNIX", None)  # Windows has none
    if not isinstance(channel, socket.socket) or channel.family != unix:
        raise TypeError(f"only a Unix socket can pass memory, not {channel!r}")


def send(form: Form, channel: socket.socket) -> None:
    _check(channel)
    fds, body = [it.fileno() for it in form.memories], settled(form).encode()
    most = _MAX_BYTES if channel.type == socket.SOCK_STREAM else _MAX_PACKET - _HEAD.size
    if len(body) > most:
        raise ValueError(f"the descriptor takes {len(body):,} bytes, and at most {most:,} can pass")
    message = _HEAD.pack(_MAGIC, len(body)) + body
    if (sent := socket.send_fds(channel, [message], fds)) < len(message):
        channel.sendall(message[sent:])


def receive(channel: socket.socket) -> Form:
    _check(channel)
    stream, fds = channel.type == socket.SOCK_STREAM, array.array("i")
    room, flags = (
        _NOTES_BYTES,
        getattr(socket, "MSG_CMSG_CLOEXEC", 0),
    )
    data, notes, flags, _ = channel.recvmsg(_HEAD.size if stream else _MAX_PACKET, room, flags)
    for level, kind, payload in notes:
        if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
            fds.frombytes(payload[: len(payload) // fds.itemsize * fds.itemsize])
    with ExitStack() as on_failure:
        for fd in fds:
            on_failure.callback(os.close, fd)
        if not data:
            raise EOFError("the socket's other end is closed")
        data += _more(channel, _HEAD.size - len(data)) if stream else b""
        magic, length = _HEAD.unpack(data[: _HEAD.size].ljust(_HEAD.size))
        expect(magic == _MAGIC and length <= _MAX_BYTES, "the message is not a tensor")
        body = _more(channel, length) if stream else data[_HEAD.size :]
        expect(len(body) == length, "the tensor's descriptor is cut short")
        if flags & socket.MSG_CTRUNC:
            raise OSError("the tensor's buffers were dropped: this process may have too many open")
        on_failure.pop_all()
    return rebuild(body, adopt_all(fds))


def _more(channel: socket.socket, count: int) -> bytes:
    data = bytearray()
    while len(data) < count and (piece := channel.recv(count - len(data))):
        data += piece
    return bytes(data)
