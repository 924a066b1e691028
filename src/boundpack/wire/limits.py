"""The limits on what a request may hold."""

import operator

from ..errors import LimitError

MOST_REQUEST_BYTES, MOST_PIXELS = 1 << 26, 1 << 26
MOST_ARRAY_BYTES, MOST_ARRAYS = 1 << 30, 1024


def within(amount: int, limit: int, name: str, what: str) -> None:
    """`what` has braces where the amount goes."""
    try:
        most = operator.index(limit)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {limit!r}") from None
    if amount > most:
        raise LimitError(f"{what.format(f'{amount:,}')}, and {name} is {most:,}")
