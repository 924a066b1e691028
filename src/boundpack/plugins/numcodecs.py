"""The numcodecs codec, for Zarr format 2."""

from typing import Any, Self

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_contiguous_ndarray, ndarray_copy

from ..array import api
from .chunks import Settings, compress_chunk, options_of, refuse_physical, stored_options

# Zarr takes a decoded chunk's memory as it lies, so the order must come back too.
_FORTRAN = b"F"


class NumcodecsCodec(Codec):  # type: ignore[misc]
    """Takes the options of `ZarrCodec`. It sees only values; `encoding` tells it the rest."""

    codec_id = "boundpack"

    def __init__(self, **options: Any) -> None:
        self._settings = refuse_physical(Settings(**options), "a Zarr 2 codec")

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
        return ndarray_copy(np.asfortranarray(array) if fortran else array, out)

    def get_config(self) -> dict[str, Any]:
        return {"id": self.codec_id, **options_of(self._settings)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**stored_options({name: it for name, it in config.items() if name != "id"}))

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={it!r}" for name, it in options_of(self._settings).items())
        return f"{type(self).__name__}({options})"
