"""The bound of the store from which xarray has read a variable."""

import sys
from contextlib import suppress
from posixpath import basename
from typing import Any

from ..._util.sources import is_url
from ...adapters.chunks import Settings
from ...meaning import numbers
from . import catalogue
from .bound import Bound
from .files import Files
from .loss import Loss, cover, of_codec, scaled
from .signatures import identify

_FILTER = "boundpack.hdf5"


class Stores:
    """xarray forgets a variable's encoding once it computes with it, and so the store is lost."""

    def __init__(self) -> None:
        self._losses: dict[str, dict[str, Loss]] = {}  # by file, and then by path

    def loss_of(self, name: str, source: Any) -> Loss:
        encoding = source.encoding
        codecs = [encoding.get("serializer"), encoding.get("compressor")]
        codecs += [it for key in ("filters", "compressors") for it in encoding.get(key) or ()]
        for codec in codecs:
            if settings := _settings(codec):
                scales = numbers((source.attrs | encoding).get("scale_factor"))
                scale = abs(float(scales[0])) if scales.size and not settings.physical else 1
                return Loss.of(scaled(Bound.of_codec(settings), scale))
        # netCDF's encoding does not show the filter. Unless that is loaded, nothing was decoded.
        if not isinstance(file := encoding.get("source"), str) or _FILTER not in sys.modules:
            return Loss()
        if file not in self._losses:
            self._losses[file] = _losses_in(file)
        return cover(it for path, it in self._losses[file].items() if basename(path) == name)


def _settings(codec: Any) -> Settings | None:
    if getattr(codec, "codec_id", None) == "boundpack":  # of Zarr 2
        return Settings(**{k: it for k, it in codec.get_config().items() if k != "id"})
    return codec if isinstance(codec, Settings) else None


def _losses_in(file: str) -> dict[str, Loss]:
    """The file may have gone since it was loaded."""
    with suppress(OSError, ValueError), Files() as files:
        if not is_url(file) and identify(file) == "HDF5":
            variables = catalogue.read(file, files)[0].variables
            return {path: of_codec(it) for path, it in variables.items()}
    return {}
