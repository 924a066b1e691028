"""The wavelet along one axis of a whole array, in either direction."""

from ....ir import Value, clamp
from ....ir.kernel import Kernel, KernelBuilder, Space
from ..kernels.merge import Line, lifted
from ..kernels.tasks import unravel


def lifting_kernel(forward: bool, pairs: int, rows: bool, linear: bool) -> Kernel:
    """A lane takes a run of `pairs`. The arrays have shape (outer, their own length, inner).

    A merge takes each half in the steps of its quantiser.
    """
    k = KernelBuilder("split" if forward else "merge", 256)
    spaces = (Space.READ, Space.WRITE) if forward else (Space.WRITE, Space.READ)
    whole = k.buffer("whole", spaces[0])
    halves = [k.buffer(name, spaces[1]) for name in ("low", "high")]
    runs, length, inner, *quantisers = (k.argument() for _ in range(7))
    inner, line = k.constant(1) if rows else inner, Line(length, k.constant(0), length)
    with k.when((number := k.group * k.lanes + k.lane) < runs):
        outer, run, column = unravel(number, [line.runs(2 * pairs), inner])
        first = 2 * pairs * run
        whole = whole.after(outer * length * inner + column)
        halves = [
            it.after(outer * line.half_length(n) * inner + column) for n, it in enumerate(halves)
        ]

        def sample(offset: int) -> Value:
            place, parity = line.mirrored(first + offset), offset & 1
            if forward:
                return whole[place * inner]
            steps, (step, bias) = halves[parity][(place >> 1) * inner], quantisers[2 * parity :][:2]
            return steps * step + clamp(steps, -1, 1) * bias

        for offset, value in enumerate(lifted(sample, 2 * pairs, linear, forward)):
            with k.when((place := first + offset) < length):
                if forward:
                    halves[offset & 1][(place >> 1) * inner] = value
                else:
                    whole[place * inner] = value
    return k.kernel()
