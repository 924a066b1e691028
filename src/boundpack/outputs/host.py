"""What the CPU decodes into: NumPy arrays, tensors, and other libraries' arrays."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from ..errors import naming_stream
from ..pytorch import announce_write, lender_of
from .masks import prepare_mask
from .rules import require_flags, require_pair

if TYPE_CHECKING:
    from ..tensor.mapping import Mapping

Array = NDArray[Any]


def write_into(
    outs: Sequence[Any],
    work: Callable[[list[Array]], object],
    masked: Sequence[bool] = (),
    noun: str = "stream",
) -> None:
    """Calls `work` with an array for each output. All are mapped and unmapped on this thread.

    `masked` says which outputs get masked cells, and `noun` what each is for.
    """
    with ExitStack() as stack:
        mapped = []
        for number, out in enumerate(outs):
            with naming_stream(number, len(outs), noun):
                mapped.append(out if isinstance(out, np.ndarray) else _mappings(out, stack))
            if isinstance(out, np.ndarray):
                stack.callback(announce_write, lender_of(out))
        try:
            _fill(mapped, work, masked, noun)
        except BaseException as error:
            if any(
                getattr(it, "_vanishes", False)
                for its in mapped
                if isinstance(its, list)
                for it in its
            ):
                traceback.clear_frames(error.__traceback__)  # which would keep it mapped
            raise


def _fill(
    mapped: "list[Array | list[Mapping[Any]]]",
    work: Callable[[list[Array]], object],
    masked: Sequence[bool],
    noun: str,
) -> None:
    arrays = list(map(_array, mapped))
    _require_apart(list(map(np.ma.getmask, arrays)), "one mask")
    _require_apart(arrays, "their memory")
    for number, out in enumerate(mapped):
        if isinstance(out, np.ma.MaskedArray):
            with naming_stream(number, len(mapped), noun):
                prepare_mask(out, bool(masked) and masked[number])
    work(arrays)


def _array(mapped: "Array | list[Mapping[Any]]") -> Array:
    if isinstance(mapped, np.ndarray):
        return mapped
    values, *masks = (it.array for it in mapped)
    return np.ma.MaskedArray(values, masks[0], shrink=False) if masks else values


def _require_apart(arrays: list[Any], what: str) -> None:
    """Each is compared with the next in memory, which finds repeats and sliding windows."""
    if len(arrays) > 1:
        ordered = sorted((it for it in arrays if isinstance(it, np.ndarray)), key=byte_bounds)
        if any(np.shares_memory(*pair) for pair in pairwise(ordered)):
            raise ValueError(f"two of the outputs share {what}: give each a copy")


def _mappings(out: Any, stack: ExitStack) -> "list[Mapping[Any]]":
    """Of the values, and of a mask if there is one."""
    # Readers that use no tensor need not wait for them to load.
    from ..tensor.mapping import end_here
    from ..tensor.tensor import Tensor

    if isinstance(out, tuple):
        require_pair(out)
    try:
        values, *masks = map(Tensor.from_array, out if isinstance(out, tuple) else [out])
    except TypeError as error:
        raise TypeError(f"out must be a NumPy array or a tensor: {error}") from error
    masks = masks or ([] if values.mask is None else [values.mask])
    require_flags(masks[0] if masks else None)
    mappings = []
    for tensor in (values, *masks):
        if tensor.device != "cpu":
            raise ValueError(f"out is on {tensor.device}, so pass device={tensor.device!r}")
        if tensor.shape != values.shape:
            raise ValueError(f"out's mask must have shape {values.shape}")
        mappings.append(tensor.map("w" if tensor.cpu_access == "w" else "rw"))
        stack.callback(end_here, mappings[-1])
    return mappings


def note_fill(out: Any, fill_value: Any) -> None:
    """An output with a mask takes on the fill value of the stream that is decoded into it."""
    if fill_value is None or not hasattr(out, "mask"):
        return
    if isinstance(out, np.ndarray):
        masked: Any = out
        masked._fill_value = None  # or NumPy would set that of its parent and its copies too
        masked.fill_value = fill_value
    else:
        from ..tensor.tensor import label

        label(out, out.dtype, fill_value)
