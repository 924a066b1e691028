"""Arguments as NumPy arrays, with nothing lost that they say of themselves."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .pytorch import is_torch, values_of

_SCALARS = {bool, int, float}


def is_tensor(value: Any) -> bool:
    """Whoever holds a `Tensor` has loaded its module, and others need not wait for it."""
    return isinstance(value, getattr(sys.modules.get("boundpack.tensor.tensor"), "Tensor", ()))


def array_of(value: Any, name: str, dtype: Any = None) -> NDArray[Any]:
    """A masked array if `value` has a mask. It refuses cells that a bare array would misstate."""
    if is_tensor(value):
        value._form.require_alike(None, name)
        value = cells_of(value)
    elif is_torch(value):
        value = values_of(value)
    elif isinstance(value, list | tuple) and _holds_arrays(value):
        value = [array_of(it, name, dtype) for it in value]
        if fills := [it.fill_value for it in value if _has_fill(it)]:
            stacked: NDArray[Any] = np.ma.array(value, dtype, fill_value=fills[0])
            return stacked
        if any(it is np.ma.masked for it in value):
            value = np.ma.array(value, dtype)
    array = np.asanyarray(value, dtype)
    return array if np.ma.isMaskedArray(array) else np.asarray(array)


def unmasked(value: Any, name: str, advice: str) -> NDArray[Any]:
    """For a result that has no place for a mask. A netCDF variable may give an empty one."""
    array = array_of(value, name)
    if np.ma.isMaskedArray(array) and (
        is_tensor(value) or array is value or np.ma.is_masked(array)
    ):
        raise TypeError(f"{name} is masked, and {advice}")
    return np.asarray(array)


def real_values(value: Any, name: str, dtype: Any) -> NDArray[Any]:
    """Like `array_of`, but a quantized tensor gives the numbers that it stands for."""
    if is_tensor(value) and value.quantization:
        value._form._replace(quantization=None).require_alike(None, name)
        values: NDArray[Any] = value.dequantize(dtype)
        return values
    return array_of(value, name)


def cells_of(tensor: Any) -> NDArray[Any]:
    """A foreign buffer goes back to its owner at once."""
    cells: NDArray[Any] = tensor.numpy(copy=True if tensor.memory == "foreign" else None)
    return cells


def _has_fill(array: Any) -> bool:
    return isinstance(array, np.ma.MaskedArray) and array is not np.ma.masked


def _holds_arrays(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items)) - _SCALARS
    if any(hasattr(it, "__array__") and not issubclass(it, np.generic) for it in kinds):
        return True
    return bool(kinds) and any(isinstance(it, list | tuple) and _holds_arrays(it) for it in items)
