"""Checks on arguments that all the codecs share."""

import operator
import re
from decimal import Decimal
from typing import Any

import numpy as np


def flag(name: str, value: Any) -> bool:
    """Refuses what `bool` would misread, such as None or "no"."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def scalar(value: Any) -> Any:
    """The Python number in any library's 0-d array. Anything else stays as it is."""
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value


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


def parse_size(text: str) -> int:
    """Such as 2TB, which is 2 * 10^12 bytes, or 1.5 GiB."""
    pattern = r"(\d[\d_]*\.?\d*(?:e\d\d?)?) *(?:([kmgtpe])(i?))?b?"
    if not (found := re.fullmatch(pattern, text.strip().lower())):
        raise ValueError(f"{text!r} is not a size such as 100000, 500MB or 2TiB")
    number, prefix, binary = found.groups()
    return int(Decimal(number) * (1024 if binary else 1000) ** " kmgtpe".index(prefix or " "))
