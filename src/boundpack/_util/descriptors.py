"""How many files the open arrays of a process may hold, since it can have only so many."""

import sys

_SHARE = 4  # of the process's limit, they get a quarter
_WINDOWS_LIMIT = 2048  # the least that any of its C libraries allows; it has no way to ask

# Sets change atomically, so there is no lock that a fork could strand.
_holders: set[object] = set()


def claim() -> object | None:
    """A ticket for holding one, unless too many are out."""
    _holders.add(ticket := object())
    if len(_holders) <= _limit() // _SHARE:
        return ticket
    release(ticket)
    return None


def release(ticket: object) -> None:
    _holders.discard(ticket)


def _limit() -> int:
    try:
        import resource
    except ImportError:
        return _WINDOWS_LIMIT
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
