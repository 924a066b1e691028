"""The numcodecs codec, for Zarr format 2."""

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_contiguous_ndarray, ndarray_copy

from ..array import api
from .chunks import Settings

# Zarr takes a decoded chunk's memory as it lies, so the order must come back too.
_FORTRAN = b"F"


class NumcodecsCodec(Codec):  # type: ignore[misc]
    """Takes the options of `Settings`. It is not told the fill value: put that in `keep`."""

    codec_id = "boundpack"

    def __init__(self, **options: Any) -> None:
        self._settings = Settings(**options)

    def encode(self, buf: Any) -> bytes:
        if not isinstance(buf, np.ndarray):
            raise TypeError(
                f"boundpack codes arrays, not {type(buf).__name__}: it must come before any "
                "codec that gives bytes"
            )
        fortran = buf.flags.f_contiguous and not buf.flags.c_contiguous
        return _FORTRAN * fortran + self._settings.compress(buf)

    def decode(self, buf: Any, out: Any = None) -> Any:
        data = ensure_contiguous_ndarray(buf).view(np.uint8)
        fortran = data[:1].tobytes() == _FORTRAN
        array = api.decompress(data[int(fortran) :], threads=1)
        return ndarray_copy(np.asfortranarray(array) if fortran else array, out)

    def get_config(self) -> dict[str, Any]:
        return {"id": self.codec_id, **self._settings.to_json()}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={it!r}" for name, it in self._settings.to_json().items())
        return f"{type(self).__name__}({options})"
