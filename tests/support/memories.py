"""Tensors in each kind of memory, for one suite to run over."""

import importlib.util
import mmap
import tempfile
from functools import cache

import numpy as np
import pytest
from support import ROOT

import boundpack as bp
from boundpack.tensor import mapped

EXAMPLES = ROOT / "examples"
WITH_DESCRIPTORS = ["shared", "posix", "file", "dmabuf"]
ON_HOST = ["heap", *WITH_DESCRIPTORS, "foreign", "opengl"]
KINDS = [*ON_HOST, "cuda", "wgpu"]


class Owner:
    """Of a foreign buffer. Its addresses are really gone once it is unmapped."""

    def __init__(self, size):
        self.size, self.calls, self.map_object = size, [], None
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.file.truncate(max(size, 1))

    def __del__(self):
        self.file.close()

    def map(self, access):
        assert self.map_object is None
        self.calls.append(access)
        self.map_object = mmap.mmap(self.file.fileno(), 0)
        return np.frombuffer(self.map_object, "u1").ctypes.data

    def unmap(self):
        self.calls.append("unmap")
        self.map_object.close()
        self.map_object = None

    def tensor(self, *layout, **more):
        return bp.Tensor.from_foreign(self.size, self.map, self.unmap, *layout, **more)


@cache
def opengl():
    spec = importlib.util.spec_from_file_location("gl", EXAMPLES / "decode_into_opengl.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    return example


class Maker:
    def __init__(self, kind):
        self.name = kind
        self.memory = {"posix": "shared", "opengl": "foreign"}.get(kind, kind)

    def empty(self, shape, dtype="f4", capacity=0):
        if self.memory != "foreign":
            return bp.Tensor.empty(shape, dtype, self.memory, capacity=capacity)
        size = max(int(np.prod(shape)) * np.dtype(dtype).itemsize, capacity)
        if self.name == "opengl":
            return opengl().pixel_buffer(max(size, 1), shape=shape, dtype=dtype)
        return Owner(size).tensor(shape, dtype)

    def of(self, x):
        return self.empty(x.shape, x.dtype).copy_from(x)

    def image(self, width, height, format, dtype="u1"):
        if self.memory != "foreign":
            return bp.Tensor.image(width, height, format, dtype, self.memory)
        model = bp.Tensor.image(width, height, format, dtype)
        blank = self.empty(0, dtype, model.capacity)
        return blank.configure_image(width, height, format, pitch=model.pitch)


def fixture_over(kinds):
    @pytest.fixture(params=kinds)
    def make(request, monkeypatch):
        if request.param == "posix":
            monkeypatch.setattr(mapped, "_HAS_MEMFD", False)
        try:
            if request.param == "opengl":  # each time, since wgpu takes the context away
                opengl().start_opengl()
            Maker(request.param).empty(1)
        except Exception as error:
            if request.param != "opengl" and not isinstance(error, bp.DeviceError):
                raise
            required = request.param in request.config.getoption("require")
            (pytest.fail if required else pytest.skip)(f"no {request.param}: {error}")
        return Maker(request.param)

    return make


def read(tensor):
    return tensor.numpy(copy=True)


def numbered(shape, dtype="f4"):
    return (np.arange(int(np.prod(shape))) % 251).reshape(shape).astype(dtype)


class Event:
    def __init__(self):
        self.finished = False

    def query(self):
        return self.finished

    def synchronize(self):
        self.finished = True
