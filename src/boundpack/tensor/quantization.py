"""How a tensor's integers stand for real numbers."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..memory.layout import Layout, Shape, Walk, whole_number


@dataclass(frozen=True, init=False)
class Quantization:
    """A cell stands for (cell - zero_point) * scale. With an axis, each channel has its own."""

    scale: float | tuple[float, ...]
    zero_point: int | tuple[int, ...]
    axis: int | None

    def __init__(
        self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None
    ) -> None:
        scales, zeros = np.array(scale, object), np.array(zero_point, object)
        if axis is not None:
            axis = whole_number("axis", axis)
        if scales.ndim != (axis is not None) or zeros.shape not in ((), scales.shape):
            raise ValueError(
                "give one scale, or an axis and a scale for each channel; zero points likewise"
            )
        for it in scales.flat:
            if not isinstance(it, numbers.Real) or not 0 < float(it) < math.inf:
                raise ValueError(f"a scale must be positive and finite, not {it!r}")
        if not all(isinstance(it, numbers.Integral) for it in zeros.flat):
            raise TypeError(f"zero points must be integers, not {zero_point!r}")
        found = (
            tuple(map(float, scales.flat)),
            tuple(map(int, np.broadcast_to(zeros, scales.shape).flat)),
        )
        for name, values in zip(("scale", "zero_point"), found):
            object.__setattr__(self, name, values[0] if axis is None else values)
        object.__setattr__(self, "axis", axis)

    @property
    def symmetric(self) -> bool:
        return not any(self._zeros)

    @property
    def _zeros(self) -> tuple[int, ...]:
        return self.zero_point if isinstance(self.zero_point, tuple) else (self.zero_point,)

    def _check(self, layout: Layout) -> None:
        if layout.dtype.kind not in "iu":
            raise TypeError(f"only integers can be quantized, not {layout.dtype}")
        limits = np.iinfo(layout.dtype)
        for zero in self._zeros:
            if not limits.min <= zero <= limits.max:
                raise ValueError(f"{layout.dtype} cannot hold the zero point {zero}")
        if self.axis is not None and layout.shape[self.axis :][:1] != (len(self._zeros),):
            raise ValueError(
                f"shape {layout.shape} does not have the quantization's {len(self._zeros)} "
                f"channels along axis {self.axis}"
            )

    def _indexed(self, walks: list[Walk], first: Shape) -> Self:
        if self.axis is None:
            return self
        scales, zeros = np.array(self.scale), np.array(self.zero_point, object)
        for axis, (old, taken) in enumerate(walks):
            if old == self.axis:
                return type(self)(scales[list(taken)], zeros[list(taken)], axis)
        return type(self)(scales[first[self.axis]], zeros[first[self.axis]])

    def _reshaped(self, old: Shape, new: Shape) -> Self:
        if self.axis is None:
            return self
        for axis, length in enumerate(new):
            if (length, math.prod(new[:axis])) == (old[self.axis], math.prod(old[: self.axis])):
                return type(self)(self.scale, self.zero_point, axis)
        raise ValueError(f"shape {new} has no axis for the quantization's channels: clear it first")

    def _spread(self, rank: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return np.reshape(self.scale, shape), np.array(self.zero_point, float).reshape(shape)

    def _to_cells(self, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        if np.isnan(values).any():
            raise ValueError("NaN cannot be quantized")
        (scale, zero), limits = self._spread(values.ndim), np.iinfo(dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.rint(values / scale) + zero
            # A float64 rounds the largest 64-bit integer up, out of its type.
            cells = np.maximum(steps, limits.min).astype(dtype)
        return np.asarray(np.where(steps >= limits.max, dtype.type(limits.max), cells))

    def _to_values(self, cells: NDArray[Any]) -> NDArray[np.float64]:
        scale, zero = self._spread(cells.ndim)
        return np.asarray((cells - zero) * scale)
