"""Runs an integer program on a device."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import DeviceError
from ..ir import Program, Proof, verify
from ..ir.interpret import DTYPES, input_lanes
from ..ir.kernel import Kernel, lanewise
from .device import Device, Launch


@lru_cache(64)
def _verified(program: Program) -> tuple[Proof, Kernel]:
    return verify(program), lanewise(program)


def run_on(device: Device, program: Program, inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    proof, kernel = _verified(program)
    if proof.tests >= device.most_trips:
        raise DeviceError(
            f"the driver of {device.name} ({device.description}) ends a shader's loops after "
            f"{device.most_trips:,} trips, and this needs {proof.tests:,}: use another device"
        )
    rows, shape = input_lanes(program, inputs)
    results = np.empty((len(program.outputs), rows.shape[1]), np.uint32)
    at_once = device.limits.buffer // 4 // max(len(rows), len(results))
    with device.queue() as queue:
        for first in range(0, rows.shape[1], at_once):
            lanes = slice(first, first + at_once)
            words = np.empty_like(results[:, lanes], order="C")
            buffers = queue.upload(rows[:, lanes].astype(np.uint32)), queue.allocate(words.nbytes)
            count = words.shape[1]
            queue.run([[Launch(kernel, -(-count // kernel.lanes), buffers, (count,))]])
            queue.read(buffers[1], 0, words.reshape(-1).view(np.uint8))
            results[:, lanes] = words
    return [
        row.astype(DTYPES[program.nodes[place].type]).reshape(shape)
        for row, place in zip(results, program.outputs)
    ]
