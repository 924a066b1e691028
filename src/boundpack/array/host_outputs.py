"""Outputs of the CPU that are not NumPy arrays: tensors, and other libraries' arrays."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .dtypes import Array


@contextmanager
def host_view(out: Any) -> Iterator[Array]:
    """The array is good only within the block."""
    if isinstance(out, np.ndarray):
        if isinstance(out, np.ma.MaskedArray):
            out.unshare_mask()
        yield out
        return
    # Readers that use no tensor need not wait for them to load.
    from ..tensor.mapping import end_now
    from ..tensor.tensor import Tensor

    if isinstance(out, tuple) and len(out) != 2:
        raise ValueError(f"a tuple for out must be (values, mask), not of length {len(out)}")
    try:
        tensors = [Tensor.from_array(it) for it in (out if isinstance(out, tuple) else [out])]
    except TypeError as error:
        raise TypeError(f"out must be a NumPy array or a tensor: {error}") from error
    if len(tensors) == 1 and (mask := tensors[0].mask) is not None:
        tensors.append(mask)
    for tensor in tensors:
        if tensor.device != "cpu":
            raise ValueError(
                f"out is on {tensor.device}, so decode there: pass device={tensor.device!r}"
            )
    if len(tensors) > 1 and tensors[1].dtype != bool:
        raise TypeError("a tuple for out is (values, mask); give several outputs as a list")
    if any(it.shape != tensors[0].shape for it in tensors[1:]):
        raise ValueError(f"out's mask must have shape {tensors[0].shape}")
    with ExitStack() as stack:
        values, *masks = (
            stack.enter_context(it.map("w" if it.cpu_access == "w" else "rw")) for it in tensors
        )
        array = values.array
        yield np.ma.MaskedArray(array, masks[0].array, shrink=False) if masks else array
        for mapping in (values, *masks):
            end_now(mapping)
