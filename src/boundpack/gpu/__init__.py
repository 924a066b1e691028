"""The CUDA and WebGPU runtimes, behind one interface that the codecs share."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from .._util.device_names import DeviceLike, spelled
from ..ir import Program, interpret, verify
from .catalogue import open_device
from .programs import run_on

__all__ = ["run_program"]


def run_program(program: Program, *inputs: ArrayLike, device: DeviceLike) -> list[NDArray[Any]]:
    """Verifies a program and runs it on a device. It returns what `ir.interpret` does."""
    if (name := spelled(device)) == "cpu":
        verify(program)
        return interpret(program, *inputs)
    return run_on(open_device(name), program, inputs)
