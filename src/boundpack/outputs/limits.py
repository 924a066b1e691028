"""The limit on the size of a result."""

import os
from numbers import Real

from .._util.arguments import scalar
from ..errors import LimitError


def hold_to_limit(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise LimitError(
            f"the result would take {size:,} bytes, past the limit of {limit:,}: "
            "read a region, pass out=, or raise max_output_bytes"
        )


def output_limit(max_output_bytes: int | None, device_memory: int) -> int | None:
    """By default, the machine's memory, or the device's if that is more."""
    if max_output_bytes is None:
        if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
            return None
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return max(memory, device_memory)
    limit: int = scalar(max_output_bytes)
    if not isinstance(limit, Real):
        raise TypeError(f"max_output_bytes must be a number, not {max_output_bytes!r}")
    if not limit >= 0:
        raise ValueError(f"max_output_bytes must not be negative, not {max_output_bytes}")
    return limit
