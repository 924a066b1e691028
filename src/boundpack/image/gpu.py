"""A stream on a GPU: runs the launches that the core plans."""

import copy
import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._util.progress import Progress
from ..errors import DeviceError, expect
from ..gpu.device import Buffer, Device, DeviceMemory, Launch
from ..ir.cuda import Cuda
from ..ir.kernel import Kernel
from ..ir.wgsl import Wgsl
from ..tensor.tensor import Tensor, form_of
from .kernels.catalogue import BakedKernels, GeneralKernels
from .model import Crop, Ints

_MAX_SCRATCH = 1 << 30  # bytes


class _Target(NamedTuple):
    """The core's PixelTarget."""

    channels: int = 0
    offset: int = 0
    row_stride: int = 0
    column_stride: int = 0
    channel_stride: int = 0
    size: int = 0


class _Step(NamedTuple):
    kernel: Kernel
    target: int  # or -1 for the status
    groups: int
    arguments: tuple[int, ...]


class OnDevice:
    def __init__(self, stream: Any, device: Device, baked: bool, crop: Crop, threads: int) -> None:
        """`stream` is the core's."""
        self._stream, self._device = stream, device
        words = self._load(crop, threads)
        self._catalogue = BakedKernels(words) if baked else GeneralKernels(words)
        self._kernels = dict.fromkeys(it.kernel for it in self._steps(0, [_Target()]))

    def cropped(self, crop: Crop, threads: int) -> "OnDevice":
        """With the same kernels."""
        (other := copy.copy(self))._load(crop, threads)
        return other

    def _load(self, crop: Crop, threads: int) -> Ints:
        device, trips = self._device, min(self._device.most_trips, 2**63 - 1)
        limits = device.limits.buffer, _MAX_SCRATCH, trips
        self._plan = _native.ImageGpuPlan(self._stream, *crop, *limits)
        if not self._plan.batches():
            raise DeviceError(f"the image's tiles are too large for {device.name}: decode on 'cpu'")
        words = np.frombuffer(self._plan.words(threads), np.int32)
        with device.queue() as queue:
            self._words = queue.upload(words)
        self._model = self._words._replace(size=self._plan.model_bytes())
        return words

    @property
    def sources(self) -> dict[str, str]:
        language = Cuda if self._device.name.startswith("cuda") else Wgsl
        return {it.name: language(it).source() for it in self._kernels}

    def run(self, out: Tensor[Any], progress: Progress, timed: bool = False) -> dict[str, float]:
        """Returns each kernel's seconds if `timed`, which waits for each in turn."""
        seconds, fault = defaultdict[str, float](float), np.zeros(4, np.uint8)
        (segments, targets), batches = _targets(out), self._plan.batches()
        with self._device.queue() as queue:
            status, work = queue.zeros(4), queue.scratch(self._plan.work_bytes())
            for batch in range(batches):
                launches = []
                for kernel, target, groups, arguments in self._steps(batch, targets):
                    buffers = (
                        self._words,
                        work,
                        status if target < 0 else segments[target],
                        self._model,
                    )
                    launches.append(Launch(kernel, groups, buffers, arguments))
                for some in [[it] for it in launches] if timed else [launches]:
                    start = time.perf_counter()
                    queue.run([[it] for it in some])
                    queue.read(status, 0, fault)
                    seconds[some[0].kernel.name] += time.perf_counter() - start
                expect(not fault.any(), "a lane does not end as it should")
                progress.report(batch / batches)
        form_of(out).memory.fence.advance()
        return dict(seconds)

    def _steps(self, batch: int, targets: list[_Target]) -> list[_Step]:
        steps = []
        for name, target, groups, arguments in self._plan.launches(batch, np.array(targets, "i8")):
            kernel = self._catalogue.kernel(name, arguments[1])
            steps.append(_Step(kernel, target, groups, tuple(arguments)))
        return steps


def _targets(out: Tensor[Any]) -> tuple[list[Buffer], list[_Target]]:
    """One for each segment of memory that `out` lies in."""
    memory, layout = form_of(out)[:2]
    assert isinstance(memory, DeviceMemory)
    if len(layout.span) >= 1 << 31:
        raise ValueError("out is spread over more than 2 GiB")
    segments, targets, (down, across, deep) = [], [], layout.strides
    for segment, inside, place in memory.stretches(layout.span.start, layout.span.stop):
        offset = layout.offset - layout.span.start - place.start + inside
        segments.append(segment)
        targets.append(_Target(layout.shape[2], offset, down, across, deep, segment.size))
    return segments, targets
