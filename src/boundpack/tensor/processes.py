"""How multiprocessing pickles tensors: by their descriptors, where they have some."""

import os
from collections.abc import Sequence
from multiprocessing import context, reduction
from typing import Any

from ..errors import Error
from ..memory.base import Memory
from . import handover, kinds
from .descriptors import rebuild
from .dmabuf import DmaMemory
from .mapped import MappedMemory
from .tensor import Tensor
from .transfer import settled


def _lost(failure: str) -> Tensor[Any]:
    """It raises at first use. A pool hangs if one of its tasks or results cannot be unpickled."""
    tensor: Tensor[Any] = object.__new__(Tensor)
    tensor._open, tensor._failure = None, failure
    return tensor


def _received(descriptor: str, memories: Sequence[Memory | str]) -> Tensor[Any]:
    if failures := [it for it in memories if isinstance(it, str)]:
        return _lost(failures[0])
    try:
        return Tensor(rebuild(descriptor, [it for it in memories if isinstance(it, Memory)]))
    except Error as error:
        return _lost(str(error))


def _reduce_for_process(tensor: Tensor[Any]) -> tuple[Any, ...]:
    if (form := tensor._open) is None:  # a queue would drop it, and leave its reader waiting
        return _lost, (tensor._failure or "it was closed before it was sent",)
    if all(isinstance(memory, MappedMemory) for memory in form.memories):
        return _received, (settled(form), form.memories)
    return tensor.__reduce__()


reduction.register(Tensor, _reduce_for_process)


def _reduce_memory(memory: Memory) -> tuple[Any, ...]:
    # A process that is being started inherits the descriptor.
    ticket = reduction.DupFd if context.get_spawning_popen() else handover.deposit
    return _adopt_passed, (ticket(memory.fileno()),)


def _adopt_passed(passed: Any) -> Memory | str:
    """Or else why not."""
    try:
        fd = passed.detach()
        os.set_inheritable(fd, False)
        return kinds.adopt(fd)
    except OSError as error:
        return str(error)


# By memory rather than by tensor, so that views in one message share one descriptor.
for _kind in (MappedMemory, DmaMemory):
    reduction.register(_kind, _reduce_memory)
