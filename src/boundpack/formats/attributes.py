"""Attributes as JSON, with the types that JSON would lose noted beside them."""

from contextlib import suppress
from typing import Any

import numpy as np

from .dataset import Attributes

_BYTES = "latin-1"


def as_text(data: bytes) -> str | bytes:
    """Bytes that are not UTF-8 stay as they are."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.astype(str).tolist() if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(it) for key, it in value.items()}
    if isinstance(value, bytes):
        return value.decode(_BYTES)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def to_json(attrs: Attributes) -> tuple[dict[str, Any], dict[str, str]]:
    types = {
        name: _BYTES if isinstance(value, bytes) else value.dtype.name
        for name, value in attrs.items()
        if isinstance(value, bytes)
        or (isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiu")
    }
    return _plain(attrs), types


def from_json(values: dict[str, Any], types: dict[str, str]) -> Attributes:
    """Another tool may have changed a value since, so a type applies only if it still fits."""
    attrs = dict(values)
    for name in types.keys() & attrs.keys():
        with (
            suppress(TypeError, ValueError, OverflowError, AttributeError),
            np.errstate(all="ignore"),
        ):
            if types[name] == _BYTES:
                attrs[name] = attrs[name].encode(_BYTES)
            elif np.array_equal(typed := np.array(attrs[name], types[name]), attrs[name], True):
                attrs[name] = typed[()]
    return attrs
