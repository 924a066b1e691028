"""Finds devices by name, and lists them."""

import re
import threading
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from ..errors import DeviceError
from ..ir import Input, Program, trace
from .device import Device
from .programs import run_on

# Each has count(), preferred() and create(number), and raises DeviceError if it cannot be used.
_BACK_ENDS = {"cuda": ".cuda", "wgpu": ".webgpu"}
_imported = cache(import_module)  # a batch asks for its device several times for each array
_opened: dict[tuple[str, int], Device] = {}
_opening = threading.Lock()


class DeviceInfo(NamedTuple):
    name: str  # what `device=` takes
    works: bool
    description: str  # or why it does not work, and what to do


def _back_end(kind: str) -> ModuleType:
    return _imported(_BACK_ENDS[kind], __package__)


def open_device(name: str) -> Device:
    """For "cuda", CuPy's current device; for "wgpu", the best adapter; or "cuda:1" and so on."""
    if not (match := re.fullmatch(r"(cuda|wgpu)(?::([0-9]{1,9}))?", name)):
        raise DeviceError(f"there is no device {name!r}: use 'cpu', 'cuda' or 'wgpu'")
    back_end = _back_end(kind := match[1])
    with _opening:
        if earlier := next((it for key, it in _opened.items() if key[0] == kind), None):
            earlier.check_process()
        count = back_end.count()
        number = back_end.preferred() if match[2] is None else int(match[2])
        if number >= count:
            raise DeviceError(f"there is no device {name!r}: the last is '{kind}:{count - 1}'")
        if (kind, number) not in _opened:
            _opened[kind, number] = back_end.create(number)
        return _opened[kind, number]


def devices() -> list[DeviceInfo]:
    """The CPU and every GPU. One is said to work only if it has just run a small kernel."""
    found = [DeviceInfo("cpu", True, "always available")]
    probe = trace(lambda _, number: number * number, Input())
    for kind in _BACK_ENDS:
        try:
            found += [_tried(f"{kind}:{n}", probe) for n in range(_back_end(kind).count())]
        except DeviceError as error:
            found.append(DeviceInfo(kind, False, str(error)))
    return found


def _tried(name: str, probe: Program) -> DeviceInfo:
    try:
        device = open_device(name)
        if run_on(device, probe, [[-3, 1 << 16]])[0].tolist() != [9, 0]:
            raise DeviceError(f"{device.description} computes wrong results: update its driver")
    except DeviceError as error:
        return DeviceInfo(name, False, str(error))
    return DeviceInfo(name, True, device.description)
