"""Rate-aware rounding: a lone coefficient costs many bits, so it must be larger to be kept."""

from functools import cache

import numpy as np

from ... import _native
from ..dtypes import Array
from .arithmetic import log2

_MOST_COUNTED = 3  # of a neighbour's size


def quantise_thriftily(values: Array, step: int, rounding: float, thrift: float) -> None:
    """In place. To become one, a coefficient needs `thrift` more steps for each bit it costs."""
    sizes = np.abs(values)
    _native.quantise_coefficients(values, step, rounding)
    own = np.minimum(np.abs(values), _MOST_COUNTED).astype(np.uint8)
    around, axes = own, [axis for axis in range(1, 4) if values.shape[axis] > 1]
    for axis in axes:
        earlier, later = ((slice(None),) * axis + (side,) for side in (slice(-1), slice(1, None)))
        around, line = around.copy(), around
        around[earlier] += line[later]
        around[later] += line[earlier]
    least = np.ceil((0.5 + thrift * _bits_of_a_one(3 ** len(axes) - 1)) * step).astype(np.int32)
    values[(own == 1) & (sizes < least.take(around - own))] = 0


@cache
def _bits_of_a_one(neighbours: int) -> Array:
    """Beyond a zero's, by the neighbours' summed sizes, if sizes are geometric with their mean."""
    means = [(total + 0.15) / max(neighbours, 1) for total in range(_MOST_COUNTED * neighbours + 1)]
    return np.array([log2((1 + mean) / mean) for mean in means])
