"""Allocates memory by the name of its kind, and lists the kinds."""

import os
from contextlib import suppress
from typing import NamedTuple

from ..errors import DeviceError
from ..memory.base import Memory
from . import dmabuf, gpus, heap, mapped

_KINDS = {
    "heap": "this process's own, aligned to 64 bytes",
    "shared": "for other processes to map",
    "file": "a mapped file",
    "dmabuf": "for cameras, displays and other processes",
    "cuda": "an NVIDIA GPU's",
    "wgpu": "a WebGPU buffer",
}
_BEST_FIRST = ("dmabuf", "shared", "heap")  # that the CPU reaches in place, by who else can


class MemoryKind(NamedTuple):
    name: str  # what `memory=` takes
    works: bool
    description: str  # or why it does not work


def allocate(
    memory: str, size: int, name: str | None = None, path: str | os.PathLike[str] | None = None
) -> Memory:
    kind, _, which = memory.partition(":") if isinstance(memory, str) else ("", "", "")
    if kind not in (*_KINDS, "auto") or (which and kind not in ("dmabuf", "cuda", "wgpu")):
        raise ValueError(f"memory must be 'auto' or one of {', '.join(_KINDS)}, not {memory!r}")
    if path is not None and kind != "file":
        raise ValueError(f"a path is for memory='file', not {memory!r}")
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be text, not {name!r}")
    if kind == "auto":
        for better in _BEST_FIRST[:-1]:
            with suppress(DeviceError, OSError):
                return allocate(better, size, name)
        return allocate(_BEST_FIRST[-1], size, name)
    made: Memory
    match kind:
        case "heap":
            made = heap.allocate(size)
        case "shared":
            made = mapped.allocate_shared(size, name)
        case "file":
            made = mapped.allocate_file(size, path)
        case "dmabuf":
            made = dmabuf.allocate(size, which)
        case _:
            made = gpus.allocate(memory, size)
    made.name = name
    return made


def adopt(fd: int) -> Memory:
    """Takes the descriptor, and closes it even on failure."""
    with mapped.closing_on_failure(fd):
        mapped.file_control()
        return dmabuf.DmaMemory(fd) if dmabuf.is_dmabuf(fd) else mapped.adopt(fd)


def memory_kinds() -> list[MemoryKind]:
    """What `memory=` can name. A kind is said to work only if some has just been allocated."""
    found = []
    for kind, description in _KINDS.items():
        try:
            allocate(kind, 64)
            found.append(MemoryKind(kind, True, description))
        except (DeviceError, OSError) as error:
            found.append(MemoryKind(kind, False, str(error)))
    return found
