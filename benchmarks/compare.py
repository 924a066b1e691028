"""Measures boundpack beside SZ3, SPERR, ZFP and pcodec on a folder of arrays.

python benchmarks/compare.py FOLDER [--charts docs]
"""

import argparse
import timeit
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pcodec
from fields import LEVELS, load_fields, value_range
from peers import OURS, PEERS, peers_for, without_holes

import boundpack as bp

TIMED_BYTES = 8_000_000  # speeds are taken on fields this large, if there are any


class Result(NamedTuple):
    size: int
    encode: float  # MB/s
    decode: float
    held: bool  # whether the bound did


class Case(NamedTuple):
    level: float
    cells: int
    raw_size: int
    results: dict[str, Result]

    @property
    def best_peer(self):
        return min(self.results[peer.name].size for peer in PEERS if peer.name in self.results)


def measure(codec, x, bound, mask_size=0):
    stream = codec.encode(x, bound)
    decoded = codec.decode(stream, x).reshape(x.shape)
    held = np.nanmax(np.abs(x.astype("f8") - decoded)) <= bound
    # The best of a few runs; SPERR is too slow for noise to matter.
    repeat = 1 if codec.name == "SPERR" else 3
    jobs = partial(codec.encode, x, bound), partial(codec.decode, stream, x)
    rates = [x.nbytes / 1e6 / min(timeit.repeat(job, number=1, repeat=repeat)) for job in jobs]
    return Result(len(stream) + mask_size, *rates, held)


def measure_folder(folder):
    cases, lossless = [], []
    for name, x in load_fields(folder):
        filled, mask_size = without_holes(x)
        for level in LEVELS:
            bound = level * value_range(x)
            results = {codec.name: measure(codec, x, bound) for codec in OURS}
            results |= {peer.name: measure(peer, filled, bound, mask_size) for peer in peers_for(x)}
            cases.append(Case(level, x.size, x.nbytes, results))
            sizes = ", ".join(f"{key} {8 * it.size / x.size:.3f}" for key, it in results.items())
            print(f"{name} at {level:g}, bits per value: {sizes}", flush=True)
        theirs = pcodec.standalone.simple_compress(x.ravel(), pcodec.ChunkConfig())
        lossless.append(len(bp.compress(x)) / len(theirs))
    return cases, lossless


def summarise(cases):
    """Per codec: mean and worst size over each case's best peer, speeds, and bounds broken."""
    timed = [case for case in cases if case.raw_size >= TIMED_BYTES] or cases
    rows = {}
    for name in (codec.name for codec in OURS + PEERS):
        ratios = [it.results[name].size / it.best_peer for it in cases if name in it.results]
        if speeds := [it.results[name] for it in timed if name in it.results]:
            rows[name] = (
                geometric_mean(ratios),
                max(ratios),
                geometric_mean(it.encode for it in speeds),
                geometric_mean(it.decode for it in speeds),
                sum(not it.results[name].held for it in cases if name in it.results),
            )
    return rows


def draw(cases, rows, folder):
    folder.mkdir(parents=True, exist_ok=True)
    styles = {name: {"color": f"C{n}", "marker": "oosDv^"[n]} for n, name in enumerate(rows)}
    figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    common = [case for case in cases if rows.keys() <= case.results.keys()]
    for name in rows:
        bits = [
            geometric_mean(
                8 * it.results[name].size / it.cells for it in common if it.level == level
            )
            for level in LEVELS
        ]
        axes.loglog(LEVELS, bits, label=name, **styles[name])
    axes.set(
        xlabel="error bound, as a share of the range", ylabel="bits per value (geometric mean)"
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend()
    figure.savefig(folder / "size-error.png", dpi=110)

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.6), sharey=True, layout="constrained")
    for axes, column, direction in zip(panels, (2, 3), ("encode", "decode")):
        for name, row in rows.items():
            axes.semilogy(row[column], row[0], linestyle="", label=name, **styles[name])
        axes.set(xlabel=f"{direction}, MB/s on one thread", xlim=(0, None))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(
            lambda y, _: f"{y:g}" if round(y, 1) in (0.7, 2, 3, 4) else ""
        )
    panels[0].set_ylabel("size over each case's best peer")
    panels[1].legend()
    figure.savefig(folder / "size-speed.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of .npy or .npz files")
    parser.add_argument("--charts", type=Path, help="a folder to draw two charts into")
    arguments = parser.parse_args()
    cases, lossless = measure_folder(arguments.folder)
    if not cases:
        raise SystemExit("there is nothing to measure")
    rows = summarise(cases)
    print(
        "\n| Codec | Size | Worst | Encode, MB/s | Decode, MB/s | Bounds broken |"
        + "\n"
        + "|---" * 6
        + "|"
    )
    for name, (size, worst, encode, decode, broken) in rows.items():
        print(f"| {name} | {size:.2f} | {worst:.2f} | {encode:.0f} | {decode:.0f} | {broken} |")
    print(f"\n{len(cases)} cases. Lossless size over pcodec's: {geometric_mean(lossless):.2f}")
    if arguments.charts:
        draw(cases, rows, arguments.charts)
    raise SystemExit(any(rows[codec.name][-1] for codec in OURS))


if __name__ == "__main__":
    main()
