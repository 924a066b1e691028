"""Checks on arguments that all the codecs share."""

import operator
from typing import Any

import numpy as np


def flag(name: str, value: Any) -> bool:
    """Refuses what `bool` would misread, such as None or "no"."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    if (number := integer(name, value)) < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise ValueError(f"{name} must be at most {most}, not {number}")
    return number
