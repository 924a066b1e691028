"""Base64, into JSON bodies and out of requests."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._util.workers import Workers
from ..errors import CorruptStreamError
from . import engines
from .limits import MAX_REQUEST_BYTES, within
from .pieces import Buffer, Pieces, Stretch, assemble, view_of

_TO_STANDARD, _BLANKS = bytes.maketrans(b"-_", b"+/"), b" \t\r\n"
_MAX_PREFIX = 256  # of a data URL


def json_body(fields: Mapping[str, Any], *, threads: int | None = None) -> bytes:
    """JSON in which each value that is bytes, at any depth, becomes a base64 string.

    NumPy's numbers and arrays become numbers and lists. NaN and infinity are refused.
    """
    with Workers(threads) as workers:
        return assemble(json_stretches(fields), workers)


def json_stretches(fields: Mapping[str, Any]) -> list[Stretch]:
    stretches, text = list[Stretch](), list[str]()

    def flush() -> None:
        stretches.extend(Pieces(["".join(text).encode()]).stretches())
        text.clear()

    for token in _tokens(fields, "fields"):
        if isinstance(token, str):
            text.append(token)
        else:
            flush()
            for size, make in token.stretches():
                stretches.append((-(-size // 3) * 4, partial(_in_base64, make)))
    flush()
    return stretches


def _in_base64(make: Callable[[], Iterable[Buffer]]) -> list[bytes]:
    first, *rest = make()
    return [engines.base64.b64encode(b"".join([first, *rest]) if rest else first)]


def _tokens(value: Any, path: str) -> Iterator[str | Pieces]:
    if isinstance(value, bytes | bytearray | memoryview):
        value = Pieces([view_of(value, path)])
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        value = (value.astype(float) if value.dtype.kind == "f" else value).tolist()
    if isinstance(value, Pieces):
        yield from ('"', value, '"')
    elif isinstance(value, Mapping):
        yield "{"
        for number, (key, item) in enumerate(value.items()):
            if not isinstance(key, str):
                raise TypeError(f"JSON's keys are strings, but {path} has the key {key!r}")
            yield "," * bool(number) + json.dumps(key) + ":"
            yield from _tokens(item, f"{path}[{key!r}]")
        yield "}"
    elif isinstance(value, list | tuple):
        yield "["
        for number, item in enumerate(value):
            yield "," * bool(number)
            yield from _tokens(item, f"{path}[{number}]")
        yield "]"
    else:
        try:
            yield json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise type(error)(f"JSON cannot hold {path}, which is {value!r:.80}") from None


def read_base64(text: str | Buffer, *, max_bytes: int = MAX_REQUEST_BYTES) -> bytes:
    """Also takes a data URL, the URL-safe alphabet, line breaks, and missing padding."""
    source = text if isinstance(text, str) else view_of(text, "base64 that is not a string")
    # Line breaks cannot fill a third of the text, so longer text is refused unread.
    least = (len(source) - _MAX_PREFIX) // 2
    within(least, max_bytes, "max_bytes", "the base64 holds at least {} bytes")
    try:
        data: bytes = engines.base64.b64decode(source, validate=True)
    except ValueError:
        data = _leniently(source.encode(errors="replace") if isinstance(source, str) else source)
    within(len(data), max_bytes, "max_bytes", "the base64 holds {} bytes")
    return data


def _leniently(source: Buffer) -> bytes:
    text = bytes(source).lstrip()
    if text[:5].lower() == b"data:" and (at := text[:_MAX_PREFIX].lower().find(b";base64,")) > 0:
        text = text[at + len(b";base64,") :]
    text = text.translate(_TO_STANDARD, _BLANKS).rstrip(b"=")
    try:
        data: bytes = engines.base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except ValueError as error:
        raise CorruptStreamError(f"this is not base64: {error}") from None
    return data
