"""The codec for Zarr format 3."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from math import prod
from typing import Any, Self, cast

import numpy as np
from zarr.abc.codec import (
    ArrayArrayCodec,
    ArrayBytesCodec,
    ArrayBytesCodecPartialDecodeMixin,
    ArrayBytesCodecPartialEncodeMixin,
)
from zarr.abc.store import ByteGetter, ByteSetter, RangeByteRequest
from zarr.codecs import ShardingCodec, TransposeCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer
from zarr.storage import StorePath

from .. import _native
from .._util.dtypes import Array, patterns, type_code
from .._util.workers import thread_count
from ..array.cpu import Region
from ..array.header import Header
from ..array.info import info
from ..array.options import SHAPES
from ..array.selection import select
from ..array.stream import work_limit
from ..errors import CorruptStreamError, expect
from ..meaning import Meaning
from ..outputs.limits import output_limit
from .callers import callers
from .chunks import (
    Settings,
    bound_of,
    compress_chunk,
    for_variable,
    is_lossy,
    open_chunk,
    options_of,
    refuse_filters,
    require_chunk,
    stored_options,
    threads_for,
    with_bound,
)
from .zarr_attributes import attributes_around, meaning_of

_SMALL_CHUNK = 1 << 20  # bytes, decoded; several requests would cost more than they save
_HEAD_BYTES = 2048  # the header, and most descriptors


@dataclass(frozen=True, init=False, eq=False)
class ZarrCodec(
    Settings, ArrayBytesCodec, ArrayBytesCodecPartialDecodeMixin, ArrayBytesCodecPartialEncodeMixin
):
    """Pass it as `serializer=`, with `compressors=None`.

    Only when it is alone can it read regions by byte range.
    """

    is_fixed_size = False
    # This copy's array's metadata, whose attributes Zarr keeps current. A resize makes new metadata
    # with a new copy, but goes on writing through the old one, so the two share this list.
    _metadata = cast(Any, (None,))

    @property
    def _array(self) -> Any:
        return self._metadata[0]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        object.__setattr__(self, "_units_are_open", "physical" not in options)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**{"physical": False} | stored_options(data.get("configuration", {})))

    def to_dict(self) -> dict[str, Any]:
        options, array = options_of(self), self._array
        if array and is_lossy(self):
            meaning = meaning_of(array.data_type.to_native_dtype(), array.attributes)
            options = options_of(given := self._in_units(meaning))
            if array.shards:  # which are pickled as this dictionary, without the attributes
                options = options_of(for_variable(given, meaning, array.fill_value))
                options |= {"physical": True} if self.physical and not meaning.packing else {}
        return {"name": "boundpack", "configuration": options}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ZarrCodec):
            return NotImplemented
        # A shard takes the copy for an array that is being made only if it differs from the old.
        if any(it._array and not hasattr(it._array, "codecs") for it in (self, other)):
            return self is other
        return options_of(self) == options_of(other)

    __hash__ = Settings.__hash__

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        """Refuses an array as it is made, rather than at its first chunk."""
        type_code(dtype := array_spec.dtype.to_native_dtype())
        for name in SHAPES:
            if (lengths := getattr(self, name)) and len(lengths) != array_spec.ndim:
                raise ValueError(f"{name} must have a length for each of {array_spec.ndim} axes")
        # Integers may get a packing once the array is made. A store that does not say otherwise
        # has its bound in stored units, so a new one must say so.
        codec = copy(self)
        if vars(self).get("_units_are_open") and dtype.kind in "iu" and bound_of(self)[1]:
            codec = type(self)(**options_of(self), physical=True)
        arrays = [it[0] for it in callers("zarr.core.metadata", "ArrayV3Metadata")]
        shared = self._metadata
        if any(it is self._array for it in arrays):
            shared[0] = arrays[0]
        elif arrays:
            shared = arrays[:1]
        object.__setattr__(codec, "_metadata", shared)
        return codec

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size depends on the values")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        values, fill = chunk_data.as_numpy_array(), chunk_spec.fill_value
        settings: Settings = self
        if is_lossy(self):
            meaning = self._meaning(chunk_spec)
            settings = for_variable(self._in_units(meaning), meaning, fill)
        if values.shape != chunk_spec.shape:
            raise ValueError("a filter has changed the chunk's shape: put none before boundpack")
        blob = await asyncio.to_thread(compress_chunk, settings, values, fill)
        return chunk_spec.prototype.buffer.from_bytes(blob)

    async def _encode_partial_single(
        self, byte_setter: ByteSetter, chunk_array: NDBuffer, selection: Any, chunk_spec: ArraySpec
    ) -> None:
        """What Zarr would do by itself, but off its one event loop."""
        selection = selection if isinstance(selection, tuple) else (selection,)
        whole = len(selection) == chunk_spec.ndim and all(
            isinstance(side, slice) and range(length)[side] == range(length)
            for side, length in zip(selection, chunk_spec.shape)
        )
        # A shard that is written whole does not show what it held.
        sees_all = is_lossy(self) and self.rewritable and isinstance(byte_setter, StorePath)
        old = None if whole and not sees_all else await byte_setter.get(chunk_spec.prototype)
        # A chunk of fill values stays where there was one: its absence would look like loss.
        wanted = chunk_spec.config.write_empty_chunks or self.sealed or old is not None

        async def merged(old: Buffer | None, previous: bytes | None, wanted: bool) -> bytes | None:
            kept = None if whole else old
            settings = await self._settings_for(byte_setter, kept, chunk_spec)
            return await asyncio.to_thread(
                _merge, settings, kept, previous, chunk_array, selection, whole, chunk_spec, wanted
            )

        previous = None
        if sees_all and (old is not None or self._is_complete(selection, chunk_spec)):
            previous = b"" if old is None else old.to_bytes()
        try:
            blob = await merged(old, previous, wanted)
        except CorruptStreamError:
            if not whole:
                raise
            blob = await merged(None, None, wanted)  # no cell of the damaged chunk was to stay
        if blob is None and whole and not sees_all:
            first_byte = await byte_setter.get(chunk_spec.prototype, RangeByteRequest(0, 1))
            blob = None if first_byte is None else await merged(None, None, True)
        if blob is not None:
            await byte_setter.set(chunk_spec.prototype.buffer.from_bytes(blob))

    def _is_complete(self, selection: tuple[Any, ...], spec: ArraySpec) -> bool:
        """Whether it looks like all that the array has of a chunk, so that no more is to come."""
        lengths = self._array.shape if self._array else spec.shape
        return len(selection) == spec.ndim and all(
            isinstance(side, slice) and range(n)[side] in (range(n), range(total % n))
            for side, n, total in zip(selection, spec.shape, lengths)
        )

    async def _settings_for(
        self, chunk: ByteSetter, old: Buffer | None, spec: ArraySpec
    ) -> Settings:
        """With what the array's attributes say at present."""
        if not is_lossy(self):
            return self
        meaning = self._meaning(spec, await attributes_around(chunk, spec))
        given = self._in_units(meaning)
        settings = for_variable(given, meaning, spec.fill_value)
        if not meaning.packing:
            return settings
        if old is not None and self.rewritable and (earlier := info(old.as_numpy_array()).bound):
            # The packing may be newer than the chunk, whose values would drift on another lattice.
            return with_bound(settings, earlier)
        if meaning.dtype.kind == "f" and not given.physical:  # the bound then holds in either units
            mode, bound = bound_of(self)
            return with_bound(settings, min(bound, meaning.stored_bound(mode, bound)))
        return settings

    def _in_units(self, meaning: Meaning) -> Settings:
        """Floats are seldom packed, so only then do they say that their bound is physical."""
        if meaning.packing and vars(self).get("_units_are_open"):
            return Settings(**options_of(self) | {"physical": True})
        return self

    def _meaning(self, spec: ArraySpec, stored: dict[str, Any] | None = None) -> Meaning:
        """Of the values about to be coded. `stored` attributes are newer than the metadata's."""
        refuse_filters(_filters(self._array.codecs) if self._array else ())
        known = self._array.attributes if self._array else {}
        return meaning_of(spec.dtype.to_native_dtype(), known if stored is None else stored)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        return await asyncio.to_thread(_read, chunk_data.as_numpy_array(), (), chunk_spec)

    async def _decode_partial_single(
        self, byte_getter: ByteGetter, selection: Any, chunk_spec: ArraySpec
    ) -> NDBuffer | None:
        selection = selection if isinstance(selection, tuple) else (selection,)
        box, cells = _bounding(selection, chunk_spec.shape)[0], prod(chunk_spec.shape)
        wanted = prod(len(range(n)[side]) for side, n in zip(box, chunk_spec.shape))
        whole = (
            4 * wanted > cells or cells * chunk_spec.dtype.to_native_dtype().itemsize < _SMALL_CHUNK
        )
        head = await byte_getter.get(
            chunk_spec.prototype, None if whole else RangeByteRequest(0, _HEAD_BYTES)
        )
        if head is None:
            return None
        if whole or len(head) != _HEAD_BYTES:
            return await asyncio.to_thread(_read, head.as_numpy_array(), selection, chunk_spec)

        return await _read_ranges(byte_getter, head.to_bytes(), selection, chunk_spec)


def _filters(codecs: Iterable[Any]) -> Iterator[Any]:
    """Those that change values before they reach the serializer."""
    for it in codecs:
        if isinstance(it, ShardingCodec):
            yield from _filters(it.codecs)
        elif isinstance(it, ArrayArrayCodec) and not isinstance(it, TransposeCodec):
            yield it


def _merge(
    settings: Settings,
    old: Buffer | None,
    previous: bytes | None,
    new: NDBuffer,
    selection: Any,
    whole: bool,
    spec: ArraySpec,
    even_empty: bool,
) -> bytes | None:
    """None for a chunk that need not be stored."""
    values, dtype = new.as_numpy_array(), spec.dtype.to_native_dtype()
    fill, spent = np.array(spec.fill_value, dtype), False
    if whole and values.size == prod(spec.shape):
        chunk = values.reshape(spec.shape).astype(dtype, copy=False)
    else:
        if old is None:
            chunk = np.full(spec.shape, fill)
        else:
            chunk = _read(old.as_numpy_array(), (), spec).as_numpy_array()
        if old is not None and not settings.rewritable:
            # The decoded values that stay have used up their error.
            staying = np.asarray(patterns(chunk) != patterns(fill))
            staying[selection] = False
            spent = bool(staying.any())
        # Zarr leaves out the axes that an integer selects, even among index arrays.
        chunk[selection] = values.reshape(chunk[selection].shape) if values.ndim else values
    if not even_empty and _holds_only(chunk, fill):
        return None
    return compress_chunk(settings, chunk, fill, spent, previous)


def _holds_only(chunk: Array, fill: Array) -> bool:
    corner = chunk[(slice(1),) * chunk.ndim + (...,)]
    return all((patterns(it) == patterns(fill)).all() for it in (corner, chunk))


def _bounding(
    selection: tuple[Any, ...], shape: tuple[int, ...]
) -> tuple[tuple[slice, ...], tuple[Any, ...]]:
    """Slices that hold all of a selection, and the same selection from what they give."""
    box, rest = list[slice](), list[Any]()
    for axis in range(len(shape)):
        if isinstance(side := selection[axis] if axis < len(selection) else slice(None), slice):
            box.append(side)
            rest.append(slice(None))
            continue
        places = np.flatnonzero(side) if np.asarray(side).dtype == bool else np.asarray(side)
        first, last = (int(places.min()), int(places.max())) if places.size else (0, 0)
        box.append(slice(first, last + 1))
        rest.append(places - first if places.ndim else 0)
    return tuple(box), tuple(rest)


def _read(source: Any, selection: tuple[Any, ...], spec: ArraySpec) -> NDBuffer:
    dtype, (box, rest) = spec.dtype.to_native_dtype(), _bounding(selection, spec.shape)
    with open_chunk(source, spec.shape, dtype) as array:
        values: Array = array[(*box, ...)][(*rest, ...)]
    return spec.prototype.nd_buffer.from_numpy_array(values.astype(dtype, copy=False))


async def _read_ranges(
    chunk: ByteGetter, head: bytes, selection: tuple[Any, ...], spec: ArraySpec
) -> NDBuffer:
    """The chunk's size would take a request to find out, and its descriptors say where it ends."""

    async def fetch(ranges: Sequence[tuple[int, int]]) -> bytes:
        requests = [chunk.get(spec.prototype, RangeByteRequest(*it)) for it in ranges]
        return b"".join(it.to_bytes() for it in await asyncio.gather(*requests) if it)

    limit = work_limit(output_limit(None, 0))
    while isinstance(native := _native.open_stream(head, None, limit), int):
        head += await fetch([(len(head), native)])
        expect(len(head) >= native, "the stream is cut short")
    dtype, (box, rest) = spec.dtype.to_native_dtype(), _bounding(selection, spec.shape)
    require_chunk(header := Header.of(native), spec.shape, dtype)
    region = Region(native, header, select((*box, ...), spec.shape), None)
    threads, fetched = thread_count(threads_for(prod(spec.shape) * dtype.itemsize)), None
    while wanted := await asyncio.to_thread(region.read.step, fetched, threads, None):
        fetched = await fetch(wanted)
    values = region.result()[(*rest, ...)]
    return spec.prototype.nd_buffer.from_numpy_array(values.astype(dtype, copy=False))
