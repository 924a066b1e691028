"""The handle that users hold."""

import os
import socket
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack, get_args, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._util.arguments import flag
from ..memory.base import Access, Memory
from ..memory.fence import is_event
from ..memory.layout import Layout, Shape, cell_type, whole_number
from ..operands import array_of, cells_of, real_values
from ..pytorch import announce_write
from . import (
    conversion,
    copies,
    descriptors,
    gpus,
    heap,
    interchange,
    kinds,
    mapped,
    transfer,
    views,
)
from .foreign import ForeignMemory, MapCallback, UnmapCallback
from .form import FillValue, Form, Origin
from .images import Colorimetry, Image, with_pitch
from .mapping import Mapping, Scalar, on_cuda
from .quantization import Quantization

Other = TypeVar("Other", bound=np.generic)
ShapeLike = int | Sequence[int]
CpuAccess = Literal["rw", "r", "w", "none"]


class Allocation(TypedDict, total=False):
    capacity: int
    name: str | None
    path: str | os.PathLike[str] | None
    cpu_access: CpuAccess


class Tensor(Generic[Scalar]):
    """Cells in memory of any kind: heap, shared, file, dmabuf, cuda, wgpu or foreign.

    Views, mappings and arrays keep the memory alive. Sizes, offsets and strides count bytes.
    """

    _failure: str | None = None  # why one that was sent by another process has no memory

    def __init__(self, form: Form) -> None:
        if not isinstance(form, Form):
            raise TypeError(
                "make a tensor with Tensor.empty, Tensor.image or a Tensor.from_ method"
            )
        self._open: Form | None = form

    @overload
    @staticmethod
    def empty(
        shape: ShapeLike,
        dtype: type[Other] | np.dtype[Other],
        memory: str = ...,
        **options: Unpack[Allocation],
    ) -> "Tensor[Other]": ...

    @overload
    @staticmethod
    def empty(
        shape: ShapeLike, dtype: DTypeLike = ..., memory: str = ..., **options: Unpack[Allocation]
    ) -> "Tensor[Any]": ...

    @staticmethod
    def empty(
        shape: ShapeLike,
        dtype: DTypeLike = "float32",
        memory: str = "heap",
        *,
        capacity: int = 0,
        name: str | None = None,
        path: str | os.PathLike[str] | None = None,
        cpu_access: CpuAccess = "rw",
    ) -> "Tensor[Any]":
        """Allocates at least `capacity` bytes, with undefined content. `path` must not exist."""
        layout = Layout.parse(dtype, shape)
        _checked(cpu_access)
        size = max(len(layout.byte_span), whole_number("capacity", capacity))
        made = kinds.allocate(memory, size, name, path)
        made.cpu_access = cpu_access
        return Tensor(Form.whole(made, layout))

    @staticmethod
    def image(
        width: int,
        height: int,
        format: str,
        dtype: DTypeLike = "uint8",
        memory: str = "heap",
        *,
        pitch: int | None = None,
        colorimetry: Colorimetry | None = None,
        **options: Unpack[Allocation],
    ) -> "Tensor[Any]":
        """Allocates an image, by default with a pitch aligned to 64. It takes `empty`'s options."""
        image, dtype = Image.parse(format, width, height), cell_type(dtype)
        pitch = image.aligned_pitch(dtype) if pitch is None else pitch
        with_pitch(Layout.dense(dtype, image.shape), image.row_axis, pitch)  # before a file is made
        options["capacity"] = max(image.size(pitch), options.get("capacity", 0))
        blank = Tensor.empty(0, dtype, memory, **options)
        return blank.configure_image(width, height, format, pitch=pitch, colorimetry=colorimetry)

    @staticmethod
    def from_array(array: Any) -> "Tensor[Any]":
        """Shares a NumPy array, a buffer, or whatever has DLPack or CUDA's array interface."""
        return Tensor(array._form if isinstance(array, Tensor) else interchange.form_of(array))

    @staticmethod
    def from_fd(
        fd: int,
        shape: ShapeLike | None = None,
        dtype: DTypeLike = "uint8",
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
    ) -> "Tensor[Any]":
        """Maps shared memory, a DMA-BUF or a file, by default whole. `fd` stays the caller's."""
        return _over(kinds.adopt(os.dup(fd)), shape, dtype, strides, offset)

    @staticmethod
    def from_file(
        path: str | os.PathLike[str],
        shape: ShapeLike | None = None,
        dtype: DTypeLike = "uint8",
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
        writable: bool = False,
    ) -> "Tensor[Any]":
        return _over(
            mapped.open_file(path, flag("writable", writable)), shape, dtype, strides, offset
        )

    @staticmethod
    def from_foreign(
        size: int,
        map: MapCallback,
        unmap: UnmapCallback,
        shape: ShapeLike | None = None,
        dtype: DTypeLike = "uint8",
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
        name: str | int | None = None,
        cuda: tuple[MapCallback, UnmapCallback] | None = None,
        cpu_access: CpuAccess = "rw",
    ) -> "Tensor[Any]":
        """Wraps a buffer of `size` bytes that its owner maps on request.

        `map` gets "r", "w" or "rw", and returns a buffer, an address, or an address and a size;
        None if it fails. `cuda` is such a pair of callbacks for a device address.
        """
        sides = {"the CPU": (map, unmap)} | ({"CUDA": (cuda[0], cuda[1])} if cuda else {})
        memory = ForeignMemory(whole_number("size", size), sides)
        memory.name, memory.cpu_access = name, _checked(cpu_access)
        return _over(memory, shape, dtype, strides, offset)

    @staticmethod
    def from_planes(luma: "Tensor[Other]", chroma: "Tensor[Other]", format: str) -> "Tensor[Other]":
        """An nv12 or nv16 image that shares the memory of both, which stay usable."""
        if not isinstance(luma, Tensor) or not isinstance(chroma, Tensor):
            raise TypeError("the planes must be tensors: see Tensor.from_array")
        return Tensor(views.joined(luma._form, chroma._form, format))

    @staticmethod
    def from_descriptor(descriptor: str | bytes, fds: Sequence[int]) -> "Tensor[Any]":
        """What `export` gave, checked against the buffers. `fds` stay the caller's."""
        return _rebuilt(descriptor, [kinds.adopt(os.dup(fd)) for fd in fds])

    @staticmethod
    def receive(channel: socket.socket) -> "Tensor[Any]":
        """What `send` has sent. It raises `EOFError` once the other end is closed."""
        return Tensor(transfer.receive(channel))

    @property
    def _form(self) -> Form:
        if (form := self._open) is None:
            if self._failure:
                raise BufferError(f"the tensor did not arrive: {self._failure}")
            raise ValueError("the tensor is closed")
        return form

    def _become(self, form: Form) -> Self:
        self._open = form
        return self

    def close(self) -> None:
        """Lets go of the memory, which is freed once no view, mapping or array needs it."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def shape(self) -> Shape:
        return self._form.layout.shape

    @property
    def dtype(self) -> np.dtype[Scalar]:
        return self._form.layout.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        return self._form.layout.byte_strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Of the cells, without padding."""
        return self.size * self.dtype.itemsize

    @property
    def contiguous(self) -> bool:
        return self._form.layout.is_dense() and not self._form.chroma

    @property
    def offset(self) -> int:
        """Of the first cell, in the buffer."""
        return self._form.layout.offset * self.dtype.itemsize

    @offset.setter
    def offset(self, offset: int) -> None:
        self._become(views.moved(self._form, offset))

    @property
    def origin(self) -> Origin | None:
        """Of a slice or a crop."""
        return self._form.origin

    @property
    def mask(self) -> "Tensor[np.bool_] | None":
        """Of a masked array from a GPU: true for the masked cells, which hold `fill_value`."""
        return None if (mask := self._form.mask) is None else Tensor(mask)

    @property
    def fill_value(self) -> FillValue | None:
        return self._form.fill_value

    @property
    def memory(self) -> str:
        """Its kind."""
        return self._form.memory.kind

    @property
    def device(self) -> str:
        """ "cpu", or such as "cuda:0"."""
        return self._form.memory.device_name

    @property
    def capacity(self) -> int:
        """Of the whole buffer."""
        return self._form.memory.size

    @property
    def name(self) -> Any:
        return self._form.memory.name

    @property
    def cpu_access(self) -> str:
        return self._form.memory.cpu_access

    @property
    def identity(self) -> Hashable:
        """Equal for tensors over one buffer; for one with a descriptor, in any process."""
        return self._form.memory.identity

    def aliases(self, other: "Tensor[Any]") -> bool:
        """Whether they share a buffer, though perhaps no cell."""
        return any(a.overlaps(b) for a in self._form.memories for b in other._form.memories)

    def typed(self, dtype: type[Other]) -> "Tensor[Other]":
        """This tensor, for a type checker, if that is its dtype."""
        if cell_type(dtype) != self.dtype:
            raise TypeError(f"the tensor holds {self.dtype}, not {np.dtype(dtype)}")
        same: Any = self
        return same  # type: ignore[no-any-return]

    @overload
    def relabel(self, dtype: type[Other] | np.dtype[Other]) -> "Tensor[Other]": ...

    @overload
    def relabel(self, dtype: DTypeLike) -> "Tensor[Any]": ...

    def relabel(self, dtype: DTypeLike) -> "Tensor[Any]":
        """In place: takes the same bits for another type of the same width."""
        return self._become(views.relabelled(self._form, dtype))

    def reshape(self, *shape: Any) -> "Tensor[Scalar]":
        """A view of the same cells. One length may be -1."""
        return Tensor(views.reshaped(self._form, shape[0] if len(shape) == 1 else shape))

    def resize(self, *shape: Any) -> Self:
        """In place: any dense shape that fits the buffer, or a view's own share of it."""
        return self._become(views.resized(self._form, shape[0] if len(shape) == 1 else shape))

    def __getitem__(self, key: Any) -> "Tensor[Scalar]":
        return Tensor(views.indexed(self._form, key))

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        view = views.indexed(form := self._form, key)
        target = view._replace(image=form.image, colorimetry=form.colorimetry)
        cells, shape = _cells_for(target, values, self.dtype), view.layout.shape
        spread = (1,) * (cells.ndim - len(shape)) + shape
        if (mask := _mask_of(cells)) is not None:
            mask = np.broadcast_to(mask, spread).reshape(shape)
        copies.store(view, np.broadcast_to(cells, spread).reshape(shape), mask)

    @property
    def format(self) -> str | None:
        """Setting it takes the width and height from the shape."""
        return image.format if (image := self._form.image) else None

    @format.setter
    def format(self, format: str | None) -> None:
        self._become(views.with_format(self._form, format))

    @property
    def width(self) -> int:
        return views.image_of(self._form).width

    @property
    def height(self) -> int:
        return views.image_of(self._form).height

    @property
    def pitch(self) -> int | None:
        """From one row to the next, if that has been recorded."""
        return self._form.pitch

    @pitch.setter
    def pitch(self, pitch: int | None) -> None:
        self._become(views.repitched(self._form, pitch))

    @property
    def effective_pitch(self) -> int:
        """The recorded pitch, or else the computed one."""
        if (pitch := self._form.effective_pitch) is None:
            raise ValueError(f"shape {self.shape} has no rows")
        return pitch

    @property
    def colorimetry(self) -> Colorimetry | None:
        return self._form.colorimetry

    @colorimetry.setter
    def colorimetry(self, colorimetry: Colorimetry | None) -> None:
        self._become(self._form._replace(colorimetry=colorimetry).checked())

    @property
    def planes(self) -> "tuple[Tensor[Scalar], ...]":
        """Views: luma and chroma pairs; red, green and blue; or all of a packed image."""
        return tuple(map(Tensor, views.planes(self._form)))

    @property
    def multiplane(self) -> bool:
        """Whether luma and chroma lie apart. The shape is then the luma's."""
        return self._form.chroma is not None

    def crop(self, x: int, y: int, width: int, height: int) -> "Tensor[Scalar]":
        """A view that is an image of the same format."""
        return Tensor(views.cropped(self._form, x, y, width, height))

    def convert(
        self,
        format: str,
        out: Any = None,
        *,
        colorimetry: Colorimetry | None = None,
        threads: int | None = None,
    ) -> Any:
        """The image in another pixel format, worked out on the device that holds it.

        Args:
            out: An image of that format and size, or an array of its shape, on the same device.
                By default, a new tensor with packed rows.
            colorimetry: The encoding, range or siting to convert to; by default, that of `out`.
                What neither says comes from this tensor.
        """
        given = None if out is None else Tensor.from_array(out)._form
        made = conversion.converted(self._form, format, given, colorimetry, threads)
        if out is None:
            return Tensor(made)
        return out._become(made) if isinstance(out, Tensor) else out

    def configure_image(
        self,
        width: int,
        height: int,
        format: str,
        *,
        pitch: int | None = None,
        offset: int | None = None,
        colorimetry: Colorimetry | None = None,
    ) -> Self:
        """In place: another image in the same buffer. A recorded pitch stays if it can."""
        image = Image.parse(format, width, height)
        return self._become(views.configured(self._form, image, pitch, offset, colorimetry))

    @property
    def quantization(self) -> Quantization | None:
        return self._form.quantization

    @quantization.setter
    def quantization(self, quantization: Quantization | None) -> None:
        self._become(views.quantized(self._form, quantization))

    def quantize(self, values: ArrayLike) -> Self:
        """Stores real numbers as the nearest cells, ties to even, saturating."""
        form = self._form
        reals = _fitted(real_values(values, "the source", float), form)
        cells = _quantization(form)._to_cells(np.asarray(np.ma.filled(reals, 0), float), self.dtype)
        copies.store(form, cells, _mask_of(reals))
        return self

    def dequantize(self, dtype: DTypeLike = "float32") -> NDArray[Any]:
        form = self._form
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"real numbers need a float dtype, not {np.dtype(dtype)}")
        values = _quantization(form)._to_values(copies.as_array(form, copy=True)).astype(dtype)
        if form.mask is None:
            return values
        return np.ma.MaskedArray(values, copies.as_array(form.mask, copy=True), shrink=False)

    def map(self, access: Access = "rw") -> Mapping[Scalar]:
        """CPU access, for a `with` block. It waits until devices are done writing."""
        return _mapping(self._form, access)

    def try_map(self, access: Access = "rw") -> Mapping[Scalar] | None:
        """None if `map` would have to wait."""
        try:
            return _mapping(self._form, access, blocking=False)
        except BlockingIOError:
            return None

    def pin(self, access: Access = "rw") -> Mapping[Scalar]:
        """An address that stays valid while the result lives. It makes no sync calls."""
        return _mapping(self._form, access, pin=True)

    @contextmanager
    def cuda_map(self, access: Access = "rw") -> "Iterator[Tensor[Scalar]]":
        """The tensor on its CUDA device. Writes on CuPy's current stream are fenced at the end."""
        with on_cuda(self._form, access) as forms, Tensor[Scalar](forms[0]) as tensor:
            yield tensor

    @property
    def fence(self) -> int:
        """The value of the latest GPU write to the buffer. It never decreases."""
        return self._form.memory.fence.value

    def record_gpu_write(self, stream: Any = None, value: int | None = None) -> int:
        """Makes all access wait for what is queued on a CUDA stream, by default CuPy's current one.

        `stream` may also be an event. The fence goes up by one, or to `value` if that is higher.
        """
        memory, value = self._form.memory, None if value is None else whole_number("value", value)
        event = stream if is_event(stream) else gpus.event_on(stream, memory.device_name)
        announce_write(self._form.lender)
        return memory.fence.advance(event, value)

    def wait(self) -> None:
        """Until the recorded GPU writes are done."""
        for memory in self._form.memories:
            memory.fence.wait()

    def copy_from(self, values: ArrayLike) -> Self:
        """Of the same shape, or flat, and of a type whose every value the dtype holds."""
        form = self._form
        given = _fitted(_cells_for(form, values), form)
        literal = isinstance(values, list | tuple | int | float | complex)
        cells = copies.exactly(np.ma.filled(given, 0), self.dtype, literal)
        copies.store(form, cells, _mask_of(given))
        return self._become(form._replace(host_dtype=None))

    def copy(self, memory: str | None = None) -> "Tensor[Scalar]":
        """With all that describes it, by default in memory of the same kind."""
        return Tensor(copies.copied(self._form, memory or copies.kind_for_copy(self._form)))

    def numpy(self, copy: bool | None = None) -> NDArray[Scalar]:
        """A view; from a GPU a copy, just as the CPU decodes it: with its mask and byte order."""
        form, copy = self._form, None if copy is None else flag("copy", copy)
        values = copies.as_array(form, copy)
        if form.mask is None:
            return values
        mask = copies.as_array(form.mask, copy)
        return np.ma.MaskedArray(values, mask, fill_value=form.fill_value, shrink=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(
            copies.as_array(self._form, copy), dtype, copy=False if copy is False else None
        )

    def __buffer__(self, flags: int) -> memoryview:
        """From Python 3.12 on."""
        if not self._form.memory.in_place or self._form.memory.vanishes:
            raise BufferError(f"{self.memory} memory is no Python buffer: use map")
        return self.__array__().data

    def __dlpack__(self, **options: Any) -> Any:
        return interchange.capsule_of(self._form, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        form = self._form
        if form.memory.in_place:
            return 1, 0
        kind, number = form.memory.export(form.layout).__dlpack_device__()
        return kind, number

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.memory != "cuda":
            raise AttributeError(f"{self.memory} memory has no CUDA array interface")
        # A consumer holds only this handle, which must then keep the memory even once it is closed.
        self._lent = self._form.memory
        return interchange.cuda_interface_of(self._form)

    def wgpu_buffer(self) -> tuple[Any, Any]:
        """wgpu's device and buffer, on loan for as long as the tensor lives."""
        return self._form.memory.webgpu()

    def fileno(self) -> int:
        """On loan for as long as the memory lives: `os.dup` it to keep it."""
        return views.single(self._form).memory.fileno()

    def export(self) -> tuple[str, list[int]]:
        """The whole layout as JSON, and the buffers' descriptors, on loan like `fileno`'s."""
        form = self._form
        return transfer.settled(form), [memory.fileno() for memory in form.memories]

    def send(self, channel: socket.socket) -> None:
        """Passes the memory itself, and the whole layout, over a Unix socket."""
        transfer.send(self._form, channel)

    def __reduce__(self) -> tuple[Any, ...]:
        form, buffers = copies.to_values(self._form)
        return _from_values, (descriptors.describe(form), buffers)

    def __copy__(self) -> "Tensor[Scalar]":
        return Tensor(self._form)

    def __deepcopy__(self, memo: object) -> "Tensor[Scalar]":
        return self.copy()

    # These read the cells, so that one from a GPU acts as it does when the CPU decodes it.
    def __eq__(self, other: object) -> Any:
        return self.numpy(copy=True) == _compared(other)

    def __ne__(self, other: object) -> Any:
        return self.numpy(copy=True) != _compared(other)

    def __bool__(self) -> bool:
        return bool(self.numpy(copy=True))

    def __int__(self) -> int:
        return int(self.numpy(copy=True))

    def __float__(self) -> float:
        return float(self.numpy(copy=True))

    def __complex__(self) -> complex:
        return complex(self.numpy(copy=True))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> "Iterator[Tensor[Scalar]]":
        return (self[place] for place in range(len(self)))

    def __repr__(self) -> str:
        if (form := self._open) is None:
            return f"<Tensor, lost: {self._failure}>" if self._failure else "<Tensor, closed>"
        image = " {} {}x{}".format(*form.image) if form.image else ""
        where = self.memory if form.memory.in_place else self.device
        return f"<Tensor{image} shape={self.shape} dtype={self.dtype} memory={where!r}>"


def _over(memory: Memory, shape: Any, dtype: Any, strides: Any, offset: int) -> Tensor[Any]:
    if shape is None:
        shape = (
            max(memory.size - whole_number("the offset", offset), 0) // cell_type(dtype).itemsize
        )
    return Tensor(Form.whole(memory, Layout.parse(dtype, shape, strides, offset)))


def _checked(cpu_access: str) -> str:
    if cpu_access not in get_args(CpuAccess):
        raise ValueError(f"cpu_access must be 'rw', 'r', 'w' or 'none', not {cpu_access!r}")
    return cpu_access


def _quantization(form: Form) -> Quantization:
    if form.quantization is None:
        raise ValueError("the tensor has no quantization: set one first")
    return form.quantization


def _mapping(form: Form, access: Access, blocking: bool = True, pin: bool = False) -> Mapping[Any]:
    """It may never be closed, so a write is announced at its start too."""
    mapping = Mapping[Any](form, access, blocking, pin)
    announce_write(mapping._lender)
    return mapping


def _cells_for(target: Form, values: Any, dtype: Any = None) -> NDArray[Any]:
    if isinstance(values, Tensor):
        values._form.require_alike(target, "the source")
        values = cells_of(values)
    return array_of(values, "the source", dtype)


def _mask_of(values: NDArray[Any]) -> NDArray[np.bool_] | None:
    return np.ma.getmaskarray(values) if np.ma.is_masked(values) else None


def _compared(other: object) -> object:
    return cells_of(other) if isinstance(other, Tensor) else other


def _fitted(values: NDArray[Any], form: Form) -> NDArray[Any]:
    shape = form.layout.shape
    if values.shape not in (shape, (prod(shape),)):
        raise ValueError(f"values of shape {values.shape} do not fill a tensor of shape {shape}")
    return values.reshape(shape)


def _rebuilt(descriptor: str | bytes, memories: Sequence[Memory]) -> Tensor[Any]:
    return Tensor(descriptors.rebuild(descriptor, memories))


def _from_values(descriptor: str, buffers: Sequence[NDArray[np.uint8]]) -> Tensor[Any]:
    memories = [heap.allocate(len(data)) for data in buffers]
    for memory, data in zip(memories, buffers):
        memory.pinned(range(memory.size))[:] = data
    return _rebuilt(descriptor, memories)


def form_of(tensor: Tensor[Any]) -> Form:
    """For the package's own writers."""
    return tensor._form


def label(tensor: Tensor[Any], host_dtype: np.dtype[Any], fill_value: FillValue | None) -> None:
    """Likewise, for what a stream says of the cells that it has put in a tensor."""
    form = tensor._form
    kept = form.fill_value if fill_value is None or form.mask is None else fill_value
    tensor._become(form._replace(host_dtype=host_dtype, fill_value=kept))
