"""Chooses the shapes of things: parts, the axes' roles, blocks and pyramids."""

from math import prod

from ..band import LANES, largest_block
from ..boxes import BATCH, Shape, X, Y, Z, ceil_div
from ..pyramid import Level, Pyramid
from ..view import View

PART_CELLS = 1 << 25  # with smaller ones, parsing would hold a GPU back
_BLOCK_CELLS = 1 << 16  # 512^3 values then make about one warp for each slot of a large GPU
_SHORTEST_SPLIT = 8  # no shorter axis is transformed
_SHORTEST_BRANCH = 12  # nor is a shallower detail split further
_BIAS = 8  # 256ths of a step: where in its interval a coefficient is restored


def choose_view(shape: Shape) -> View:
    """Keeps the axes in order where it can, but gives the lanes long enough ones to work on."""
    roles = [BATCH] * len(shape)
    free = [axis for axis, length in enumerate(shape) if length > 1]

    def assign(role: int, enough: int) -> None:
        long = [axis for axis in free if shape[axis] >= enough]
        axis = long[-1] if long else max(reversed(free), key=shape.__getitem__)
        cells = 1
        while True:
            roles[axis], cells = role, cells * shape[axis]
            free.remove(axis)
            if cells >= enough or len(free) <= role - Z:
                return
            axis = free[-1]

    if free:
        assign(X, 48 if len(free) == 2 else 16)
    # Fewer than eight rows would leave most lanes idle, so they are coded as separate lines.
    if free and (prod(shape[axis] for axis in free) >= 8 or prod(shape) < 4096):
        assign(Y, 8)
        if free:
            long = [axis for axis in free if shape[axis] >= 8]
            roles[long[-1] if long else max(reversed(free), key=shape.__getitem__)] = Z
        if prod(n for n, role in zip(shape, roles) if role != BATCH) < _BLOCK_CELLS // 4:
            roles = [Z if axis in free else role for axis, role in enumerate(roles)]
    return View(shape, tuple(roles))


def other_views(view: View) -> list[View]:
    """With another axis as z, or with two roles swapped where the lanes still have enough to do."""
    roles, lengths, others = view.roles, view.part_shape, []
    outer = [axis for axis, role in enumerate(roles) if role < Y and lengths[axis] > 1]
    for chosen in sorted(outer, key=lambda axis: -lengths[axis])[:3]:
        others.append(
            [
                Z if axis == chosen else BATCH if role < Y else role
                for axis, role in enumerate(roles)
            ]
        )
    for first, second in ((Z, Y), (Y, X)):
        if min(view.shape[first], view.shape[second]) >= 32:
            others.append([{first: second, second: first}.get(role, role) for role in roles])
    return [View(lengths, tuple(other)) for other in others if tuple(other) != roles]


def choose_part_shape(shape: Shape, itemsize: int, part_size: int | None) -> Shape:
    """Cuts the leading axes first, for plain reads, but leaves enough depth to predict from."""
    if part_size is None:
        # Working memory goes by the cell, and should stay in proportion to the array's bytes.
        size = min(itemsize, 4)
        part_size = min(PART_CELLS, max(prod(shape) * size // 6, size << 20))
    part = [max(length, 1) for length in shape]
    if 0 in shape or prod(part) <= part_size:
        return tuple(part)
    roles = choose_view(shape).roles
    for role, unit in ((BATCH, 1), (Z, 64), (Y, 256), (X, 256)):
        for axis in (axis for axis, its in enumerate(roles) if its == role):
            if prod(part) > part_size:
                fitting = max(part_size * part[axis] // prod(part) // unit, 1) * unit
                part[axis] = min(part[axis], _even(part[axis], fitting, unit))
    while prod(part) > part_size:
        longest = part.index(max(part))
        part[longest] = ceil_div(part[longest], 2)
    return tuple(part)


def _even(length: int, most: int, multiple: int = 1) -> int:
    """A size, at most `most`, that cuts `length` into the fewest and evenest pieces."""
    size = ceil_div(length, ceil_div(length, most))
    return min(ceil_div(size, multiple) * multiple, most)


def choose_block(
    shape: Shape, limit: Shape | None = None, flat: bool = False, large: bool = False
) -> Shape:
    """`flat` keeps each block within one plane. `large` ones have fewer borders, but are slower."""
    cells, side = (4 * _BLOCK_CELLS, 512) if large else (_BLOCK_CELLS, 256)
    most = [min(n, cap) for n, cap in zip(shape, limit or shape)]
    if flat:
        most[Z] = 1
    most = [min(n, cap) for n, cap in zip(most, largest_block(most))]
    if most[Z] > 1:
        height = _even(shape[Y], most[Y], 16)
        width = _even(shape[X], min(most[X], 64 if most[Z] > 8 and not large else 128))
        # A large block that leaves lanes idle would take too many steps.
        depth = max(cells // ((LANES if large else height) * width) // 32, 1) * 32
        return (1, _even(shape[Z], min(most[Z], depth)), height, width)
    height = _even(shape[Y], min(most[Y], max(side, cells // most[X])), 32)
    return (1, 1, height, _even(shape[X], min(most[X], max(side, cells // height))))


def choose_pyramid(
    shape: Shape,
    axes: tuple[int, ...],
    depth: int,
    step: int,
    persistent: bool,
    limit: Shape | None,
    tilt: int = 0,
    large: bool = False,
) -> Pyramid | None:
    """None if there is nothing to transform."""
    levels, low = list[Level](), shape
    for _ in range(depth):
        split = tuple(axis for axis in axes if low[axis] >= _SHORTEST_SPLIT)
        if split:
            low = tuple(ceil_div(n, 2) if axis in split else n for axis, n in enumerate(low))
            z_splits = min((low[Z] // _SHORTEST_BRANCH).bit_length(), 4) if persistent else 0
            its_step = step + step * tilt * bool(levels) // 16
            levels.append(Level(split, choose_block(low, limit, large=large), its_step, z_splits))
    return Pyramid(shape, tuple(levels), _BIAS) if levels else None
