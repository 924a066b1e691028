"""Words for a variable's units and axes, and for a coordinate's values."""

from contextlib import suppress
from posixpath import basename

import numpy as np

from .._util.boxes import Box
from ..meaning import calendar
from .formats import cf, references
from .formats.dataset import NAMELESS, Variable
from .formats.files import Files


def units_of(variable: Variable) -> str:
    return str(variable.attrs.get("units", "")).strip()


def dimension_of(variable: Variable, axis: int) -> str:
    name = basename(variable.dims[axis])
    return f"axis {axis}" if name.startswith(NAMELESS) else name


def label_of(coordinate: Variable, box: Box, files: Files) -> str:
    value, units = cf.physical(coordinate).read(files, box).item(), units_of(coordinate)
    if not coordinate.numeric:
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if references.is_time(coordinate) and np.isfinite(value):
        with suppress(ImportError, ValueError, OverflowError):  # then the count is shown
            import cftime

            return str(cftime.num2date(value, units, calendar(coordinate.attrs)))
    number = f"{value:.7g}" if coordinate.dtype.itemsize < 8 else f"{value:.12g}"
    return f"{value if isinstance(value, int) else number} {units * (units != '1')}".strip()
