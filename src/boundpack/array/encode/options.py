"""How hard the encoder tries."""

from typing import NamedTuple


class Effort(NamedTuple):
    search: bool  # whether front ends compete on a sample; if not, the lattice is used
    taps: int  # the most that a predictor gets
    rounds: int  # of reweighting its fit
    cells_per_sample: int  # for that fit
    counted_cells: int  # the most that tables are fitted on
    samples: int = 16_000  # the most for a predictor's fit
    detail_taps: int = 14  # the nearest, which alone are tried on wavelet details
    tap_bits: float = 0.004  # that a tap must save on each cell, to pay for its time
    thorough: bool = False  # whether whole encodings compete, and a network is fitted


EFFORTS = {
    "fast": Effort(search=False, taps=8, rounds=1, cells_per_sample=256, counted_cells=1 << 18),
    "default": Effort(search=True, taps=12, rounds=3, cells_per_sample=64, counted_cells=1 << 19),
    "best": Effort(
        search=True,
        taps=22,
        rounds=4,
        cells_per_sample=8,
        counted_cells=1 << 27,
        samples=64_000,
        detail_taps=22,
        tap_bits=0,
        thorough=True,
    ),
}
