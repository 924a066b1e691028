"""Who is at the other end of a connection on loopback. Cluster nodes have many users."""

import os
import socket
import sys
from array import array
from collections.abc import Iterator
from pathlib import Path

Address = tuple[str, int]

_TABLES = {"tcp": b"", "tcp6": bytes(10) + b"\xff\xff"}  # with what comes before an IPv4 address


def is_stranger(peer: Address, server: Address) -> bool:
    """Whether it may be another user than this one or root. Only Linux tells."""
    if sys.platform != "linux":
        return False
    owners = dict(_owners([(peer, server), (server, ("0.0.0.0", 0))]))
    # Some sandboxes list no sockets at all, not even the server's.
    return bool(owners) and owners.get(peer) not in (0, os.getuid())


def _owners(connections: list[tuple[Address, Address]]) -> Iterator[tuple[Address, int]]:
    for name, prefix in _TABLES.items():
        wanted = {(_listed(prefix, a), _listed(prefix, b)): a for a, b in connections}
        table = Path("/proc/net", name)
        for row in map(str.split, table.read_text().splitlines() if table.exists() else ()):
            # A socket that is closed has no inode, and is listed as root's.
            if (row[1], row[2]) in wanted and row[9] != "0":
                yield wanted[row[1], row[2]], int(row[7])


def _listed(prefix: bytes, address: Address) -> str:
    words = array("I", prefix + socket.inet_aton(address[0]))
    return "".join(f"{it:08X}" for it in words) + f":{address[1]:04X}"
