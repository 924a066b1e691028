"""Scoped access to a tensor's cells, from the CPU or from CUDA."""

import gc
import time
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..memory.base import Access, Anchor, Bytes, Lease, checked_access
from ..pytorch import announce_write
from . import gpus
from .form import Form
from .views import single

Scalar = TypeVar("Scalar", bound=np.generic)

_ATTEMPTS = 100  # half a second in all


def _end(lease: Lease, still_used: bool) -> None:
    if still_used:
        warnings.warn(
            "an array from a mapping is still in use: the buffer stays mapped until it is dropped",
            ResourceWarning,
            stacklevel=4,
        )
    else:
        lease.end()


def check_allowed(form: Form, access: Access) -> None:
    allowed = form.memory.cpu_access
    if allowed not in (checked_access(access), "rw"):
        state = {"r": "is read-only", "w": "is write-only"}.get(allowed, "allows no CPU access")
        raise ValueError(f"the tensor {state}")


class Mapping(Generic[Scalar]):
    """What `Tensor.map` returns. Index it, or take its `array`; it ends with its `with` block.

    An array that outlives it stays safe to touch, but may no longer agree with a device.
    """

    def __init__(
        self, form: Form, access: Access, blocking: bool = True, pin: bool = False
    ) -> None:
        check_allowed(single(form), access)
        memory, extent, layout = form.memory, form.extent, form.layout
        memory.fence.wait(blocking)
        if pin:
            data, lease = memory.pinned(extent), Lease()
        else:
            data, lease = memory.begin(access, extent, None if form.room else layout, blocking)
        anchor = Anchor(memory, data, extent.start, lease, "w" in access)
        anchor.lender, self._lender = form.lender, form.lender if "w" in access else None
        self._layout, self._start, self._vanishes = layout, extent.start, memory.vanishes
        self._held: tuple[Bytes, Lease] | None = np.asarray(anchor), lease

    @property
    def bytes(self) -> Bytes:
        """From the lowest cell to the highest, with the padding of the rows."""
        if self._held is None:
            raise ValueError("the mapping has ended")
        return self._held[0][:]

    @property
    def array(self) -> NDArray[Scalar]:
        return self._layout.over(self.bytes, self._start)

    @property
    def address(self) -> int:
        """Of the first cell."""
        return self.array.ctypes.data

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.array, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        return self.array[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        self.array[key] = values

    def close(self) -> None:
        if self._held is not None:
            announce_write(self._lender)
            anchor, lease = weakref.ref(self._held[0].base), self._held[1]
            self._held = None
            _end(lease, self._vanishes and anchor() is not None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        # An exception's traceback holds on to arrays through no fault of the user's.
        if kind and self._vanishes:
            announce_write(self._lender)
            self._held = None
        self.close()


def end_here(mapping: Mapping[Any]) -> None:
    """For the package's own writers, whose threads drop their arrays just after the work is done.

    An owner's callback must run on the thread that mapped the buffer, not on the last of those.
    """
    if mapping._held is None or not mapping._vanishes:
        return mapping.close()
    announce_write(mapping._lender)
    anchor, lease = weakref.ref(mapping._held[0].base), mapping._held[1]
    mapping._held = None
    for attempt in range(_ATTEMPTS):
        if anchor() is None:
            return lease.end()
        time.sleep(attempt * 1e-4)
        if attempt == _ATTEMPTS // 2:
            gc.collect()


class _Owner:
    """What CuPy's arrays hold on to."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease


@contextmanager
def on_cuda(form: Form, access: Access) -> Iterator[list[Form]]:
    """The form on its device, in a list that is emptied as the block ends."""
    memory, access = single(form).memory, checked_access(access)
    memory.fence.wait()
    if memory.kind == "cuda":
        try:
            yield [form]
        finally:
            if "w" in access:
                announce_write(form.lender)
                memory.fence.advance(gpus.event_on(None, memory.device_name))
        return
    address, size, lease = memory.begin_cuda(access)
    owner = weakref.ref(held := _Owner(lease))
    forms = [form._replace(memory=gpus.borrowed(address, size, held, memory), mask=None)]
    device = forms[0].memory.device_name
    del held
    try:
        yield forms
    finally:
        forms.clear()
        # The owner may take the memory away, so no work on it may be left.
        event = gpus.event_on(None, device)
        if "w" in access:
            memory.fence.advance(event)
        event.synchronize()
    _end(lease, owner() is not None)
