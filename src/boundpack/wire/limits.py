"""The limits on what a request may hold."""

from .._util.arguments import integer
from ..errors import LimitError

MAX_REQUEST_BYTES, MAX_PIXELS = 1 << 26, 1 << 26
MAX_ARRAY_BYTES, MAX_ARRAYS = 1 << 30, 1024


def within(amount: int, limit: int, name: str, what: str) -> None:
    """`what` has braces where the amount goes."""
    if amount > (most := integer(name, limit)):
        raise LimitError(f"{what.format(f'{amount:,}')}, and {name} is {most:,}")
