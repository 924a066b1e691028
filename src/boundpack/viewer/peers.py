"""Who is at the other end of a connection on loopback. Cluster nodes have many users."""

import socket
import sys
from pathlib import Path

Address = tuple[str, int]

_SOCKETS = Path("/proc/net/tcp")


def owner_of(peer: Address, server: Address) -> int | None:
    """The user's number, where the system tells: only Linux does."""
    if not _SOCKETS.exists():
        return None
    ends = [_listed(peer), _listed(server)]
    rows = (line.split() for line in _SOCKETS.read_text().splitlines()[1:])
    return next((int(it[7]) for it in rows if it[1:3] == ends), None)


def _listed(address: Address) -> str:
    return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"
