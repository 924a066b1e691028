"""Runs the CUDA C on the CPU, so that it is tested where there is no NVIDIA GPU.

This takes the place of the CuPy back end, and says nothing about that or about a real card.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from functools import cache, cached_property
from operator import itemgetter
from pathlib import Path

import numpy as np

from boundpack import DeviceError
from boundpack.gpu.device import (
    MAX_BUFFER_BYTES,
    Buffer,
    Device,
    Limits,
    OutOfMemoryError,
    Queue,
    padded,
)
from boundpack.gpu.driver import Driver, Loaded
from boundpack.ir.cuda import Cuda

_HEADER = Path(__file__).with_suffix(".hpp")
_COMPILER = ["c++", "-shared", "-fPIC", "-w", "-xc++"]
libraries = None  # the folder that keeps compiled kernels between runs; conftest.py names it


def _library(source, *options):
    key = hashlib.sha256(repr((_COMPILER, _HEADER.read_text(), source)).encode()).hexdigest()
    if not (library := libraries / f"{key}.so").exists():
        # Other test processes and threads may want it too.
        draft = library.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        subprocess.run(
            [*_COMPILER, *options, "-o", draft, "-"], input=source, text=True, check=True
        )
        draft.replace(library)
    return library


def _with_lanes(source, call, *options):
    source += f"\nvoid run_lane(const size_t* values) {{ {call}; }}"
    # PyDLL keeps the GIL, since a kernel's lanes are global.
    return ctypes.PyDLL(_library(source, "-include", _HEADER, *options)).launch


@cache
def _compiled(kernel, by_address=False):
    """The driver passes the addresses of the parameters."""
    count = len(kernel.buffers)
    values = [
        f"{'*(size_t*)' * by_address}values[{n}]" for n in range(count + kernel.arguments + 1)
    ]
    arguments = [f"Pointer{{{it}}}" for it in values[:count]] + values[count:]
    return _with_lanes(Cuda(kernel).source(), f"{kernel.name}({', '.join(arguments)})")


@cache
def _compiled_file(source):
    """With a launch for each of its kernels."""
    names = re.findall(r"^(?:KERNEL|extern .*\))\s+(\w+)\(", source, re.MULTILINE)
    helper = (
        "template <class Job> void run(void (*kernel)(Job), size_t job) { kernel(*(Job*)job); }"
    )
    entries = "".join(
        f"""
        extern "C" int launch_{it}(unsigned groups, unsigned count, const size_t* values) {{
          chosen = [](size_t job) {{ run({it}, job); }};
          return launch(groups, count, values);
        }}"""
        for it in names
    )
    # Without a namespace of their own, the libraries of all types would share their templates.
    source = f"namespace {{\n{source}\n}}\n{helper}\nstatic void (*chosen)(size_t);{entries}"
    source += "\nvoid run_lane(const size_t* values) { chosen(values[0]); }"
    return ctypes.CDLL(
        _library(source, "-include", _HEADER, "-D__shared__=static", "-ffp-contract=off")
    )


class _Stream:
    handle = 0

    def __init__(self, driver):
        self._driver, self._pinned, self.allocations = driver, [], []

    def allocate(self, size):
        driver = self._driver
        if driver.used + size > driver.capacity:
            raise driver.error(2)
        driver.used += size
        driver.peak = max(driver.peak, driver.used)
        self.allocations.append((driver.library.allocate(ctypes.c_size_t(size)), size))
        return self.allocations[-1][0]

    def pin(self, size):
        self._pinned.append(np.empty(size, np.uint8))
        return self._pinned[-1].ctypes.data


class _Driver(Driver):
    """The host cannot touch the memory that it allocates: see emulated_driver.cpp."""

    capacity = 1 << 40

    def __init__(self):
        self.library = ctypes.CDLL(_library(_HEADER.with_name("emulated_driver.cpp").read_text()))
        self.library.allocate.restype = ctypes.c_void_p
        self.used = self.peak = 0
        self.loaded = set()
        super().__init__(self.library, 0)

    def _loaded(self, name, function):
        self.loaded.add(name)
        return Loaded(ctypes.cast(function, ctypes.c_void_p).value)

    def load_source(self, source, name):
        return self._loaded(name, _compiled_file(source)[f"launch_{name}"])

    def load_graph(self, kernel):
        return self._loaded(kernel.name, _compiled(kernel, by_address=True))

    @contextmanager
    def streams(self, count):
        streams = [_Stream(self) for _ in range(count)]
        try:
            yield streams
        finally:
            for address, size in (it for stream in streams for it in stream.allocations):
                self.library.release(ctypes.c_void_p(address))
                self.used -= size

    def address_of(self, memory):
        return _bytes(memory.segments[0]).ctypes.data

    def error(self, status):
        return (OutOfMemoryError if status == 2 else DeviceError)(f"cuda:0 failed with {status}")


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
    @cached_property
    def driver(self):
        return _Driver()

    @contextmanager
    def _queue(self):
        yield _Queue()


def count():
    return 1


def preferred():
    return 0


def create(number):
    return _Device("cuda:0", "emulated", Limits(MAX_BUFFER_BYTES, 48 << 10, 2**31 - 1))
