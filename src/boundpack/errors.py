"""The library's errors. Bad arguments raise ValueError or TypeError instead."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of boundpack's own errors."""


class CorruptStreamError(Error):
    """The stream is damaged, cut short, or not boundpack's."""


class UnsupportedStreamError(Error):
    """The stream is intact, but needs a newer boundpack, or a model that was not given."""


class LimitError(Error):
    """The result would be larger than allowed, or a stream's program would work too long."""


class DeviceError(Error):
    """The device asked for is missing or cannot do the work."""


@contextmanager
def naming_stream(number: int, count: int, noun: str = "stream") -> Iterator[None]:
    """Makes an error say which of several streams, or other things, it is about."""
    try:
        yield
    except (Error, TypeError, ValueError) as error:
        if count > 1:
            error.args = (f"{noun} {number}: {error}",)
        raise


def expect(condition: object, damage: str) -> None:
    """Holds a stream to one of the format's rules."""
    if not condition:
        raise CorruptStreamError(damage)
