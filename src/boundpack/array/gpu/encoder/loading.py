"""Finds and compiles the kernel that native/gpu_encoder/ names."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .... import _native
from ....gpu.driver import Driver, Loaded
from ....ir import Value
from ....ir.kernel import Kernel, KernelBuilder, Space
from ..kernels.checksum import sum_group
from ..kernels.constants import Layout
from ..kernels.history import HistoryShape
from .analysis import AnalysisKind, analysis_kernel
from .lifting import lifting_kernel
from .rans import rans_kernel

_SOURCES = Path(_native.__file__).parent / "lib" / "cuda"
_HEADERS = ("jobs.cuh", "common.cuh", "converter.cuh")


def load(driver: Driver, file: str, function: str, traits: Sequence[int]) -> Loaded:
    if file:
        return driver.load_source(source_of(file, chr(traits[0]), traits[1]), function)
    return driver.load_graph(graph_of(function, *traits))


def source_of(file: str, kind: str, size: int) -> str:
    """For cells of one type."""
    texts = [(_SOURCES / it).read_text("utf-8") for it in (*_HEADERS, f"{file}.cu")]
    return "\n".join([f"#define KIND '{kind}'", f"#define SIZE {size}", *texts])


@cache
def graph_of(function: str, *traits: int) -> Kernel:
    flags = [bool(it) for it in traits[1:]]
    match function:
        case "analyse_blocks":
            history = HistoryShape(Layout(traits[0]), flags[0], flags[1])
            return analysis_kernel(AnalysisKind(history, flags[2], flags[3]))
        case "split" | "merge":
            return lifting_kernel(function == "split", traits[0], flags[0], flags[1])
        case _:
            return {"write_blocks": rans_kernel, "sum_groups": _checksum_kernel}[function]()


def _checksum_kernel() -> Kernel:
    """Of the 16-bit words from each bound to the next."""
    k = KernelBuilder("sum_groups", 128)
    payload, bounds = k.buffer("payload", Space.READ, 16), k.buffer("bounds", Space.READ)
    results, start = k.buffer("results", Space.WRITE), bounds[k.group]

    def keep(checksum: Value) -> None:
        results[k.group] = checksum

    sum_group(k, payload.after(start), bounds[k.group + 1] - start, keep)
    return k.kernel()
