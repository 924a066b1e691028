"""The numbers of docs/format.md that are compiled into the kernels."""

from enum import IntEnum

Offset = tuple[int, int, int]  # dz, dy, dx

# The neighbours that a predictor may weigh.
_NEAR = [
    *[(0, 0, -1), (0, -1, 0), (0, -1, -1), (0, -1, 1), (0, 0, -2), (0, -2, 0)],
    *[(0, -1, -2), (0, -2, -1), (0, -2, 1), (0, -2, -2), (0, -2, 2)],
]
_BEHIND = [
    *[(-1, 0, 0), (-1, 0, -1), (-1, -1, 0), (-1, -1, -1), (-1, 0, 1), (-1, 1, 0)],
    *[(-1, -1, 1), (-1, 1, -1), (-1, 1, 1), (-1, 0, -2), (-1, -2, 0)],
]
_FAR = [(0, 0, -3), (0, -3, 0), (0, -1, -3), (0, -3, -1), (0, -3, 1)]
_NEAREST = _NEAR[:4]


class Layout(IntEnum):
    LINE, SHEET, VOLUME = range(3)


STENCILS: dict[Layout, list[Offset]] = {
    Layout.LINE: [(0, 0, -back) for back in range(1, 17)],
    Layout.SHEET: _NEAR + _FAR,
    Layout.VOLUME: _NEAREST + _BEHIND[:4] + _NEAR[4:] + _BEHIND[4:],
}
# How much each neighbour's magnitude counts in a cell's scale.
SCALE_WEIGHTS: dict[Layout, dict[Offset, int]] = {
    Layout.LINE: dict(zip(STENCILS[Layout.LINE], [3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1])),
    Layout.SHEET: dict(zip(_NEAR, [4, 4, 2, 2, 2, 2])),
    Layout.VOLUME: dict(zip(_NEAREST + _BEHIND[:1] + _BEHIND[4:6], [4, 4, 1, 2, 3, 1, 1])),
}

# Those that a model sees. The likeliest to matter come first, so that it can serve all layouts.
NEIGHBOURS: dict[Layout, list[Offset]] = {
    layout: [STENCILS[layout][tap] for tap in taps]
    for layout, taps in {
        Layout.LINE: range(16),
        Layout.SHEET: (0, 1, 3, 2, 4, 5, 8, 6, 7, 10, 9, 11, 12, 15, 13, 14),
        Layout.VOLUME: (0, 1, 4, 3, 2, 15, 16, 5, 6, 8, 9, 19, 12, 7, 18, 17),
    }.items()
}

SKEW = 2  # steps by which each lane trails the one before
STORED_BLOCK_CELLS = 1 << 14

CONTEXTS, SYMBOLS = 80, 63
DIRECT, ESCAPE = 16, 31  # the largest token with no bits of its own, and the largest of all
AMPLITUDE_BITS = 12
ENTRIES = 321  # of a decoder's table
FRACTION_LEVELS = 14  # a context is 4 * level + fraction; higher levels have fraction 0
SHIFTED_LEVEL = 18  # from here on, a residual's low bits bypass the tables
