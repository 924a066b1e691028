"""Fits a group of tiles from start to finish, and judges them by the integer decoder."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..._util.binary import Writer
from ..model import Architecture, Model, Shorts, Size, Striping
from ..stream import Tile, write_layer
from ..tile_coder import TileCoder
from .budget import Budget
from .descent import Estimate, pace_at
from .devices import descent_on
from .goal import Goal
from .networks import Networks, Weights
from .piece import Piece
from .quantize import as_floats, quantize
from .rollback import Rollback

_STEERING_FROM, _FREEZE_AT, _QUANTIZED_BY, _PRESS_AT, _END = 0.1, 0.86, 0.91, 0.955, 0.985
_OVERTIME = 1.2
_SETTLED = 100  # steps, before which the cost may swing
_LEARNT = 400  # steps, before which further learning removes much of an excess
_MARGIN, _SIZE_MARGIN = 0.004, 0.015  # that the steering keeps from a limit
_PRESSING = 0.6, 0.7, 0.8, 0.9  # stages of the annealing
_EASING, _TIGHTENING = 0.2, 0.5  # shares of a full correction, within a limit and past it
_SHEDDING = 0.1  # the log of the size falls by about this over the annealing, at one weight
_JITTER = 0.08  # bits per pixel, at least, that idle latents spend at the full pace


class Result(NamedTuple):
    tiles: list[Tile]
    squared_error: int
    size: int  # of the tiles, and of the model if this fit has made it


class TileFit:
    """`pieces` are at most `size`."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        size: Size,
        architecture: Architecture,
        striping: Striping,
        goal: Goal,
        device: str,
        seed: int,
        threads: int,
    ) -> None:
        self._pieces, self._size, self._striping = pieces, size, striping
        self._goal, self._threads, self._samples = goal, threads, sum(it.samples for it in pieces)
        self._lane_bytes = 2.5 * striping.lanes * striping.strips(size[0]) * len(pieces)
        padded = [
            np.pad(it, [*((0, n - m) for n, m in zip(size, it.shape)), (0, 0)], "edge")
            for it, _ in pieces
        ]
        target = (
            torch.tensor(np.stack(padded), device=device).permute(3, 0, 1, 2).contiguous() / 255
        )
        shown = torch.zeros_like(target[0])
        for mask, (_, counted) in zip(shown, pieces):
            mask[: counted.shape[0], : counted.shape[1]] = torch.tensor(counted, device=device)
        step = min(max(3 * goal.weight**0.5, 0.005), 0.3)
        self._networks = Networks(architecture, step, target.mean((1, 2, 3)), seed)
        self._descent = descent_on(target.device)(self._networks, target, shown, seed)
        self._device, self._stride, self.model_bytes = target.device, self._descent.stride, 0

    def anneal(self, budget: Budget, model: Model | None) -> Model:
        """Most of the fit: of the networks too, unless they are given."""
        if model:
            self._descent.freeze(as_floats(model.layers, self._device))
        looked, weighed, rollback = 0.0, -1.0, Rollback(self._descent)
        while (used := budget.used) < _FREEZE_AT:
            self._advance(budget, used)
            steering, settled = self._steers and used > _STEERING_FROM, budget.taken >= _SETTLED
            if used > looked + 0.015 and (steering or settled):
                looked = used
                now = rollback.check(self._goal.weight, settled)
                if steering and not model and used > weighed + 0.15:
                    weighed = used
                    self._weigh_model()
                if steering:
                    self._steer_ahead(now, used, budget.taken, self.model_bytes + self._lane_bytes)
        return model or self._freeze(budget)

    @property
    def _steers(self) -> bool:
        return self._goal.most_mse is not None or self._goal.most_bytes is not None

    def _steer_ahead(self, estimate: Estimate, used: float, steps: float, overhead: float) -> None:
        """By what the annealing should leave of an estimate."""
        (mse, bits), pixels = estimate, self._descent.pixels
        mse += 1 / 12 / 255**2  # the integer decoder also rounds to whole levels
        size = bits * math.exp(-_SHEDDING * (1 - used)) / 8 + overhead
        # No weight removes the jitter, so one that chased it would grow until the fit broke.
        calm = size - _JITTER * pace_at(used) ** 2 * pixels / 8
        excess = max(self._goal.excess(mse, calm), 0) + min(self._goal.excess(mse, size), 0)
        # A late fit gains bytes cheaply, but sheds them at great cost.
        excess += _MARGIN if self._goal.most_bytes is None else _SIZE_MARGIN
        trust = min(max(steps / _LEARNT, used), 1)
        self._goal.steer(excess, _TIGHTENING * trust if excess > 0 else _EASING, 8 * size / pixels)

    def _advance(self, budget: Budget, used: float, stride: int | None = None) -> None:
        steps = budget.stride(stride or self._stride)
        self._descent.advance(steps, min(used, 0.97), self._goal.weight)
        budget.taken += steps

    def _weigh_model(self) -> None:
        """Where it takes much of a limit, a short search shows how coarse it will end up."""
        self._quantized(lambda *_: 0, lambda: False)
        if 4 * self.model_bytes > (self._goal.most_bytes or math.inf):
            trials = iter(range(12))
            self._quantized(self._cost, lambda: next(trials, None) is not None)

    def _cost(self, weights: Weights, their_bits: int, most_bytes: float = math.inf) -> float:
        mse, bits = self._descent.estimate(weights)
        bits += their_bits
        # Coarser weights are the cheapest way to shed a few bytes.
        bits += 4 * max(bits + 8 * (self._lane_bytes - most_bytes), 0)
        return mse + self._goal.weight * bits / self._descent.pixels

    def _freeze(self, budget: Budget) -> Model:
        def cost(weights: Weights, their_bits: int) -> float:
            budget.taken += 0.3
            return self._cost(weights, their_bits, self._goal.most_bytes or math.inf)

        model = self._quantized(cost, lambda: budget.used < _QUANTIZED_BY)
        self._descent.freeze(as_floats(model.layers, self._device))
        return model

    def _quantized(
        self, cost: Callable[[Weights, int], float], has_time: Callable[[], bool]
    ) -> Model:
        """Notes its size too."""
        networks, writer = self._networks, Writer()
        model = quantize(networks.architecture, networks.weights(), cost, has_time)
        for name, layer in model.layers.items():
            write_layer(writer, name, layer)
        self.model_bytes = len(writer.data)
        return model

    def finish(self, budget: Budget, model: Model) -> Result:
        """The best result that holds, if any does."""
        coder = TileCoder(model, self._size, self._striping, self._threads)
        best: Result | None = None
        while True:
            result, used = self._judged(coder, self._descent.rounded()), budget.used
            if self._holds(result) and (not best or self._rank(result) < self._rank(best)):
                best = result
            # Overtime is better than failing, or than the damage of dropping latents.
            if used >= (_END if best else _OVERTIME):
                return best or self._truncated(budget, coder, result)
            pressed = best is None and used > _PRESS_AT
            if self._steers:
                self._goal.steer(
                    self._excess(result) + _MARGIN / 4 + 0.1 * pressed,
                    2.0 if pressed else 1.0,
                    8 * result.size / self._descent.pixels,
                )
            # Latents hardly move at the end of the annealing, so pressing repeats some of it.
            for done in _PRESSING if pressed else [used]:
                self._advance(budget, done, max(self._stride // 2, 1))

    def _truncated(self, budget: Budget, coder: TileCoder, result: Result) -> Result:
        """A limit on bytes can always be pressed for, by zeroing the last rows that are coded."""
        if self._goal.most_bytes is None:
            return result
        latents = self._descent.rounded()
        fewest, most = 0, sum(len(grid) for grid in latents[0])
        result = self._judged(coder, [_first_rows(it, 0) for it in latents])
        while self._holds(result) and most - fewest > 1:
            budget.report()
            rows = (fewest + most) // 2
            tried = self._judged(coder, [_first_rows(it, rows) for it in latents])
            if self._holds(tried):
                result, fewest = tried, rows
            else:
                most = rows
        return result

    def _mse(self, result: Result) -> float:
        return result.squared_error / self._samples / 255**2

    def _excess(self, result: Result) -> float:
        return self._goal.excess(self._mse(result), result.size)

    def _holds(self, result: Result) -> bool:
        return self._excess(result) <= self._goal.spare

    def _rank(self, result: Result) -> float:
        return self._goal.rank(self._mse(result), result.size, self._descent.pixels)

    def _judged(self, coder: TileCoder, latents: list[list[Shorts]]) -> Result:
        tiles, squared_error, writer = [coder.encode(it) for it in latents], 0, Writer()
        for tile, (picture, counted) in zip(tiles, self._pieces):
            coder.decode(tile, decoded := np.empty_like(picture))
            errors = decoded.astype(np.int32) - picture
            if not counted.all():
                errors = errors[counted]
            squared_error += int(np.square(errors).sum(dtype=np.int64))
            tile.write(writer)
        return Result(tiles, squared_error, len(writer.data) + self.model_bytes)


def _first_rows(grids: list[Shorts], rows: int) -> list[Shorts]:
    kept = [it.copy() for it in grids]
    for grid in kept:
        grid[max(rows, 0) :] = 0
        rows -= len(grid)
    return kept
