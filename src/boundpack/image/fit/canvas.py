"""All of a tile's grids on one sheet, so that each step of the fit is a few large operations."""

from typing import Any

import torch
from torch import Tensor

from ..model import GRIDS, NEIGHBOURS, STRIP_ROWS, Size, size_at

_GAP = 4  # zeros around each grid, which its contexts read; even, like every corner


def _even(length: int) -> int:
    return length + length % 2


class Canvas:
    """The finest grid lies on top, and the others side by side under it."""

    def __init__(self, size: Size) -> None:
        self.boxes: list[tuple[slice, slice]] = []
        x = 0
        for level, _ in GRIDS:
            height, width = size_at(size, level)
            top, left = (2 * _GAP + _even(size[0]), x) if level else (_GAP, 0)
            self.boxes.append((slice(top, top + height), slice(left, left + width)))
            x += _even(width) + _GAP
        self.shape = tuple(
            _even(max(box[axis].stop for box in self.boxes)) + _GAP * axis for axis in (0, 1)
        )

    def depths(self) -> Tensor:
        """Each cell's row in its strip, counted from 1. The gaps have 0."""
        depths = torch.zeros(self.shape)
        for box in self.boxes:
            depths[box] = 1 + torch.arange(len(depths[box]))[:, None] % STRIP_ROWS
        return depths

    def grids(self, sheets: Tensor) -> tuple[Tensor, ...]:
        grids: tuple[Tensor, ...] = _Cut.apply(sheets, self.boxes)  # type: ignore[no-untyped-call]
        return grids

    def neighbours(self, contexts: int) -> list[tuple[int, int]]:
        """How many rows up each lies, and how far back in flattened sheets."""
        return [(up, up * self.shape[1] - right) for up, right in NEIGHBOURS[:contexts]]


class _Cut(torch.autograd.Function):
    """Plain slices would each make a whole sheet for their gradient."""

    @staticmethod
    def forward(context: Any, sheets: Tensor, boxes: list[tuple[slice, slice]]) -> Any:
        context.boxes, context.shape = boxes, sheets.shape
        return tuple(sheets[:, rows, columns].clone() for rows, columns in boxes)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        sheets = gradients[0].new_zeros(context.shape)
        for (rows, columns), gradient in zip(context.boxes, gradients):
            sheets[:, rows, columns] = gradient
        return sheets, None
