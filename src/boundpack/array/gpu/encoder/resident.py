"""An array to compress that lies in a CUDA device's memory."""

from typing import Any, NamedTuple

import numpy as np

from ...._util.boxes import Shape
from ...._util.dtypes import Array
from ....gpu.device import DeviceMemory
from ....pytorch import is_torch
from ....tensor.form import Form
from ....tensor.tensor import Tensor, form_of
from ....tensor.views import single
from ...inputs import Input


class Cells(NamedTuple):
    address: int
    strides: Shape  # in bytes


def shared(x: Any) -> Tensor[Any]:
    """Whatever autograd knows of it."""
    return Tensor.from_array(x.detach().resolve_conj().resolve_neg() if is_torch(x) else x)


class Resident:
    """It has the `shape`, `dtype` and `fill` that an `Input` of its copy on the host would."""

    is_in_memory = True

    def __init__(self, x: Any) -> None:
        self.tensor = shared(x)
        form = single(form_of(self.tensor))
        form.require_alike(None, "the array")
        assert isinstance(form.memory, DeviceMemory)
        self.device, self.shape = form.memory.device, form.layout.shape
        probe: Array = np.empty(0, form.host_dtype or form.layout.dtype)
        if form.mask:
            probe = np.ma.MaskedArray(probe, [], fill_value=form.fill_value, shrink=False)
        like = Input(probe)
        self.dtype, self.fill = like.dtype, like.fill
        self.tensor.wait()
        self.cells = self._cells(form), form.mask and self._cells(form.mask)

    def _cells(self, form: Form) -> Cells:
        memory, layout = form.memory, form.layout
        if not isinstance(memory, DeviceMemory) or memory.device is not self.device:
            raise ValueError(f"the array's mask must be on {self.device.name} too")
        start = self.device.driver.address_of(memory)
        return Cells(start + layout.offset * layout.dtype.itemsize, layout.byte_strides)

    def rows(self) -> "list[Resident]":
        """Along its first axis."""
        found = []
        for number in range(self.shape[0]):
            found.append(row := object.__new__(Resident))
            vars(row).update(vars(self), shape=self.shape[1:])
            values, mask = (
                it and Cells(it.address + number * it.strides[0], it.strides[1:])
                for it in self.cells
            )
            assert values
            row.cells = values, mask
        return found
