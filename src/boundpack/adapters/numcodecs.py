"""The numcodecs codec, for Zarr format 2."""

from itertools import takewhile
from typing import Any, Self

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_contiguous_ndarray, ndarray_copy

from ..array import api
from ..meaning import Meaning, as_cells
from ..pytorch import announce_write, lender_of
from .callers import callers
from .chunks import (
    Settings,
    compress_chunk,
    for_variable,
    is_lossy,
    options_of,
    refuse_filters,
    refuse_physical,
    stored_options,
)

# Zarr takes a decoded chunk's memory as it lies, so the order must come back too.
_FORTRAN = b"F"


class NumcodecsCodec(Codec):  # type: ignore[misc]
    """Takes the options of `ZarrCodec`. It learns of an array as Zarr stores its metadata."""

    codec_id = "boundpack"

    def __init__(self, **options: Any) -> None:
        self._given = refuse_physical(Settings(**options), "a Zarr 2 codec")
        self._settings = self._given  # and what every array that shares this codec needs
        self._is_new = "physical" not in options

    def encode(self, buf: Any) -> bytes:
        if not isinstance(buf, np.ndarray):
            raise TypeError(
                f"boundpack codes arrays, not {type(buf).__name__}: it must come before any "
                "codec that gives bytes"
            )
        fortran = buf.flags.f_contiguous and not buf.flags.c_contiguous
        # A shuffle or a checksum before the codec hands on a row of bytes, which are no values.
        opaque = buf.ndim == 1 and buf.dtype == np.uint8
        return _FORTRAN * fortran + compress_chunk(self._settings, buf, exact=opaque)

    def decode(self, buf: Any, out: Any = None) -> Any:
        data = ensure_contiguous_ndarray(buf).view(np.uint8)
        fortran = data[:1].tobytes() == _FORTRAN
        array = api.decompress(data[int(fortran) :], threads=1)
        announce_write(lender_of(out))
        return ndarray_copy(np.asfortranarray(array) if fortran else array, out)

    def get_config(self) -> dict[str, Any]:
        arrays = (it[0] for it in callers("zarr.core.metadata", "ArrayV2Metadata"))
        array = next(arrays, None) if is_lossy(self._given) else None
        return {"id": self.codec_id, **options_of(self._learn(array) if array else self._given)}

    def _learn(self, array: Any) -> Settings:
        """The settings for one array. `encode` is not told whose chunk it has."""
        meaning = Meaning.of(array.dtype.to_native_dtype(), array.attributes)
        if self._is_new:
            refuse_filters(takewhile(lambda it: it is not self, array.filters or ()))
            packing, relative = meaning.packing, self._given.pointwise_error
            if packing and (packing.offset if relative else meaning.scale > 1):
                raise ValueError(
                    "unpacking would enlarge the error of a Zarr 2 codec: use boundpack.encoding, "
                    "or pass physical=False for a bound in stored units"
                )
        marks = (*meaning.missing.marks, *as_cells(array.fill_value, meaning.dtype).tolist())
        meaning = meaning._replace(missing=meaning.missing._replace(marks=marks))
        self._settings = for_variable(self._settings, meaning)
        return for_variable(self._given, meaning)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        options = stored_options({name: it for name, it in config.items() if name != "id"})
        return cls(**{"physical": False} | options)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={it!r}" for name, it in options_of(self._given).items())
        return f"{type(self).__name__}({options})"
