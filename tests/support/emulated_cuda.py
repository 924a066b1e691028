"""Runs the generated CUDA C on the CPU, so that it is tested where there is no NVIDIA GPU.

This takes the place of the CuPy back end, and says nothing about that or about a real card.
"""

import ctypes
import hashlib
import os
import subprocess
from contextlib import contextmanager
from functools import cache
from operator import itemgetter
from pathlib import Path

import numpy as np

from boundpack.gpu.device import MAX_BUFFER_BYTES, Buffer, Device, Limits, Queue, padded
from boundpack.ir.cuda import Cuda

_HEADER = Path(__file__).with_suffix(".hpp")
_COMPILER = ["c++", "-shared", "-fPIC", "-w", "-xc++"]
libraries = None  # the folder that keeps compiled kernels between runs; conftest.py names it


@cache
def _compiled(kernel):
    arguments = [f"Pointer{{values[{n}]}}" for n in range(len(kernel.buffers))]
    arguments += [f"values[{len(kernel.buffers) + n}]" for n in range(kernel.arguments + 1)]
    call = f"void run_lane(const size_t* values) {{ {kernel.name}({', '.join(arguments)}); }}"
    source = Cuda(kernel).source() + call
    key = hashlib.sha256(repr((_COMPILER, _HEADER.read_text(), source)).encode()).hexdigest()
    if not (library := libraries / f"{key}.so").exists():
        draft = library.with_suffix(f".{os.getpid()}")  # other test processes may want it too
        command = [*_COMPILER, "-include", _HEADER, "-o", draft, "-"]
        subprocess.run(command, input=source, text=True, check=True)
        draft.replace(library)
    # PyDLL keeps the GIL, since a kernel's lanes are global.
    return ctypes.PyDLL(library).launch


def _bytes(buffer):
    return buffer.handle[buffer.offset : buffer.offset + buffer.size]


class _Queue(Queue):
    def allocate(self, size):
        return Buffer(_Handle(padded(size)), 0, padded(size))

    def write(self, target, pieces, threads=1):
        for place, data in pieces:
            _bytes(target)[place : place + len(data)] = data

    def copy(self, target, sources, spans):
        for source, (start, place, size) in zip(sources, spans.tolist()):
            _bytes(target)[place : place + size] = _bytes(source)[start : start + size]

    def run(self, stages):
        # A stage's launches may run in any order, and each as late as its slack allows.
        timed = [(n + it.slack, it) for n, some in enumerate(stages) for it in some][::-1]
        for _, (kernel, groups, buffers, arguments, _) in sorted(timed, key=itemgetter(0)):
            addresses = [_bytes(buffer).ctypes.data for buffer in buffers]
            values = np.array([*addresses, *arguments, groups], np.uintp)
            stranded = _compiled(kernel)(groups, kernel.lanes, ctypes.c_void_p(values.ctypes.data))
            assert not stranded, f"some lanes of {kernel.name} miss a barrier"

    def read(self, source, start, out):
        out[:] = _bytes(source)[start : start + len(out)]


class _Handle:
    """Memory full of noise, so that reading what was never written shows."""

    def __init__(self, size):
        self._data = np.full(size, 0xA7, np.uint8)

    def __getitem__(self, key):
        return self._data[key]


class _Device(Device):
    @contextmanager
    def _queue(self):
        yield _Queue()


def count():
    return 1


def preferred():
    return 0


def create(number):
    return _Device("cuda:0", "emulated", Limits(MAX_BUFFER_BYTES, 48 << 10, 2**31 - 1))
