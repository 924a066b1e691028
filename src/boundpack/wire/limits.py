"""The limits on what a request may hold."""

from ..arguments import integer
from ..errors import LimitError

MOST_REQUEST_BYTES, MOST_PIXELS = 1 << 26, 1 << 26
MOST_ARRAY_BYTES, MOST_ARRAYS = 1 << 30, 1024


def within(amount: int, limit: int, name: str, what: str) -> None:
    """`what` has braces where the amount goes."""
    if amount > (most := integer(name, limit)):
        raise LimitError(f"{what.format(f'{amount:,}')}, and {name} is {most:,}")
