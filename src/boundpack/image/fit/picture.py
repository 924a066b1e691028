"""Fits a whole picture, sharing the time and the bound out among its groups of tiles."""

import math
import time
import zlib
from dataclasses import dataclass

import numpy as np
import torch

from ..._util.progress import Progress
from ..model import Architecture, Layer, Model, Pixels
from ..stream import OPAQUE, Stream, Tile, size_of
from .budget import Budget
from .devices import kind_of, own_settings, warm_up
from .division import Division, divide
from .goal import MIN_WEIGHT, Goal
from .mosaic import mosaic_of
from .piece import Piece
from .plan import Plan, Request, plan_for, tile_size
from .shares import shares
from .tiles import TileFit
from .transparency import coded_alpha, filled

_MIN_STEPS = 30  # for each of several groups; fewer would leave its tiles a blur
_BEYOND = ", but noise in colour may be beyond this codec, and boundpack.compress meets any PSNR"
_BORROWED = 0.25  # of the later groups' share of the bound, at most, by any one group
_DIVIDING = 0.01  # of the progress
_FRAME_BYTES = 6  # that the length and the padding of a frame may grow by


@dataclass
class _Account:
    """What the picture may take, and what its finished tiles have taken."""

    most_error: float | None
    most_bytes: int | None
    squared_error: int = 0
    size: int = 0

    def goal(
        self, weight: float, pieces: list[Piece], part: float, unstored: Architecture | None
    ) -> Goal:
        """For pieces with that `part` of what is left, which may have to store the networks."""
        goal = Goal(weight)
        if self.most_error is not None:
            error = (self.most_error - self.squared_error) * part
            goal.most_mse = error / sum(it.samples for it in pieces) / 255**2 * (1 - 1e-9)
        if self.most_bytes is not None:
            left, shapes = self.most_bytes - self.size, unstored.shapes() if unstored else {}
            # The networks take about a byte a weight, on behalf of all.
            weights = sum(rows * (columns + 1) for rows, columns in shapes.values())
            common = min(weights, left // 2) if unstored else 0
            goal.most_bytes = common + int((left - common) * part)
        return goal


def fit(
    pixels: Pixels,
    alpha: Pixels | None,
    profile: bytes | None,
    request: Request,
    progress: Progress,
) -> bytes:
    """`pixels` has one channel or three."""
    start, packed = time.monotonic(), zlib.compress(profile, 9) if profile else b""
    size = pixels.shape[0], pixels.shape[1]
    whole, matte = Piece.whole(pixels), OPAQUE
    if alpha is not None:
        whole = Piece(filled(pixels, visible := alpha > 0), visible)
        matte = coded_alpha(alpha, tile_size(size, request.tile_size), request.threads)
    exact = {"the colour profile": len(packed), "the alpha": size_of(matte) * (alpha is not None)}
    taken = " and ".join(f"{name} takes {it}" for name, it in exact.items() if it)
    room = None if request.max_bytes is None else request.max_bytes - sum(exact.values())
    if taken and room is not None and room <= 0:
        raise ValueError(f"max_bytes={request.max_bytes} is too small: {taken}")
    kind_of(request.device)  # which refuses one that is not there
    request_left = request._replace(max_bytes=room)
    division = divide(whole, request_left, progress.between(0, _DIVIDING))
    peak_error = whole.samples * 255**2
    most_error = None if request.psnr is None else _most_error(request.psnr, whole, division)
    plan = plan_for(division.rest, _for_the_rest(request_left, division, most_error))
    device, progress = torch.device(request.device), progress.between(_DIVIDING, 1)

    def stream(model: Model, tiles: list[Tile], psnr: float) -> bytes:
        others = packed, matte, division.palette
        return Stream(size, plan.tile, plan.striping, model, tiles, psnr, *others).to_bytes()

    overhead = len(stream(Model(plan.architecture, {}), [], 0)) + _FRAME_BYTES
    overhead += _blank_bytes(plan)
    most_bytes = None if request.max_bytes is None else request.max_bytes - overhead
    account = _Account(most_error, most_bytes, division.squared_error)
    model, fitted, weight = _blank_model(plan.architecture), dict[int, Tile](), plan.weight
    if plan.groups:
        with own_settings(device):
            # However long the layers took, the fit gets half the time.
            end = max(start + plan.seconds, time.monotonic() + plan.seconds / 2)
            end += warm_up(plan.architecture, device)
            pixels = division.rest.pixels
            model, fitted, weight = _fit_groups(pixels, plan, request, account, end, progress)
    tiles = [fitted.get(it) or _blank(plan) for it in range(len(plan.pieces))]
    error = account.squared_error
    blob = stream(
        model, tiles, reached := 10 * math.log10(peak_error / error) if error else math.inf
    )
    if request.psnr is not None and reached < request.psnr:
        raise ValueError(
            f"psnr={request.psnr:g} was not reached, only {reached:.2f}: give more "
            + ("seconds" if request.steps is None else "steps")
            + (_BEYOND if weight < 100 * MIN_WEIGHT else "")
        )
    if request.max_bytes is not None and len(blob) > request.max_bytes:
        of_it = f", of which {taken}" * bool(taken)
        raise ValueError(
            f"max_bytes={request.max_bytes} cannot be met: the least is about "
            f"{len(blob) + _FRAME_BYTES}{of_it}"
        )
    return blob


def _most_error(psnr: float, whole: Piece, division: Division) -> float:
    """A small photo in a page must not get all the error that the palette has left."""
    mse: float = 255**2 * 10 ** (-psnr / 10)
    return min(mse * whole.samples, division.squared_error + 2 * mse * division.rest.samples)


def _for_the_rest(request: Request, division: Division, most_error: float | None) -> Request:
    """With what the palette layer leaves of the bound."""
    if request.max_bytes is not None:
        return request._replace(max_bytes=request.max_bytes - division.size)
    if most_error is None or not (division.size and division.rest.samples):
        return request
    mse = (most_error - division.squared_error) / division.rest.samples
    return request._replace(psnr=10 * math.log10(255**2 / mse))


def _blank(plan: Plan) -> Tile:
    """For a tile in which the fit is all hidden."""
    lanes = plan.striping.lanes * plan.striping.strips(plan.tile[0])
    return Tile(0, np.zeros(lanes, np.int32), np.zeros(0, np.uint16))


def _blank_model(architecture: Architecture) -> Model:
    """For a picture in which the fit is all hidden."""
    layers = {
        name: Layer(np.zeros(shape, np.int32), 0, np.zeros(shape[0], np.int32), 0)
        for name, shape in architecture.shapes().items()
    }
    return Model(architecture, layers)


def _blank_bytes(plan: Plan) -> int:
    return size_of(_blank(plan)) * (len(plan.pieces) - sum(map(len, plan.groups)))


def _fit_groups(
    pixels: Pixels,
    plan: Plan,
    request: Request,
    account: _Account,
    end: float,
    progress: Progress,
) -> tuple[Model, dict[int, Tile], float]:
    """The model, the tiles, and the rate's last weight. `end` is a time of the monotonic clock."""
    members = [[plan.pieces[it] for it in group] for group in plan.groups]
    several = len(members) > 1
    parts = np.ones(1)
    tiles, model, weight, stages = dict[int, Tile](), None, plan.weight, len(members) + several

    def begin(stage: int, pieces: list[Piece], goal: Goal) -> tuple[TileFit, Budget]:
        stretch = progress.between(stage / stages, (stage + 1) / stages)
        budget = Budget((end - time.monotonic()) / (stages - stage), request.steps, stretch)
        layout = plan.tile, plan.architecture, plan.striping
        return TileFit(pieces, *layout, goal, request.device, request.seed, request.threads), budget

    def require_enough(budget: Budget) -> None:
        if several and request.steps is None and budget.taken < _MIN_STEPS:
            needed = math.ceil(2 * plan.seconds * _MIN_STEPS / max(budget.taken, 1))
            raise ValueError(
                f"{plan.seconds:g} seconds are too few for this picture here: give it {needed}"
            )

    if several:
        mosaic = mosaic_of(pixels, plan.tile, len(members[0]))
        cells = list(map(Piece.whole, mosaic.cells))
        parts = shares(members, cells, account.most_error, account.most_bytes)
        parts, part = parts[:-1], float(parts[-1])
        goal = account.goal(weight, cells, part, plan.architecture)
        fitting, budget = begin(0, [Piece(it, mosaic.counted) for it in mosaic.tiles], goal)
        model, weight = fitting.anneal(budget, None), goal.weight
        require_enough(budget)
        account.size += fitting.model_bytes
    # The hardest come last, where they can best make up for the others' misses.
    order = np.argsort(parts, kind="stable")
    for done, number in enumerate(order):
        part = float(parts[number] / parts[order[done:]].sum())
        goal = account.goal(weight, members[number], part, None if model else plan.architecture)
        goal.spare = math.log(1 + _BORROWED * parts[order[done + 1 :]].sum() / parts[number])
        fitting, budget = begin(several + done, members[number], goal)
        result = fitting.finish(budget, model := fitting.anneal(budget, model))
        require_enough(budget)
        tiles |= zip(plan.groups[number], result.tiles)
        account.squared_error += result.squared_error
        account.size += result.size
    assert model
    return model, tiles, goal.weight
