"""xarray's backend for a `.bpk`.

xarray loads every backend before it opens any file, so this also registers the HDF5 filter.
"""

import os
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from posixpath import basename
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from .._util.boxes import shape_of

if TYPE_CHECKING:
    from .formats.dataset import Variable

if find_spec("h5py") or find_spec("netCDF4"):
    import_module("..hdf5", __package__)


class _Lazy(BackendArray):
    def __init__(self, variable: "Variable") -> None:
        self.shape, self.dtype, self._piece = variable.shape, variable.dtype, variable.piece

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> Any:
        """xarray passes no negative steps."""
        from .formats.files import Files

        taken = [range(length)[it] for it, length in zip(key, self.shape)]
        box = tuple(
            slice(it.start, max(it.stop, it.start)) if isinstance(it, range) else slice(it, it + 1)
            for it in taken
        )
        with Files() as files:
            shape = shape_of(box)
            values = self._piece(box)(files) if all(shape) else np.empty(shape, self.dtype)
        return values[
            (*(slice(None, None, it.step) if isinstance(it, range) else 0 for it in taken), ...)
        ]


class Backend(BackendEntrypoint):
    description = "Opens boundpack's .bpk streams"

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        is_name = isinstance(filename_or_obj, str | os.PathLike)
        return is_name and os.fsdecode(filename_or_obj).lower().endswith(".bpk")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: bool = True,
        decode_times: bool = True,
        decode_timedelta: bool | None = None,
        decode_coords: bool = True,
        concat_characters: bool = True,
        use_cftime: bool | None = None,
    ) -> xr.Dataset:
        from .._util.sources import location_of
        from .formats import stream
        from .formats.files import Files

        if (location := location_of(filename_or_obj)) is None:
            raise TypeError(f"expected a path or a URL, not {type(filename_or_obj).__name__}")
        with Files() as files:
            found = stream.read(location, files)
        variables = {
            name: xr.Variable(
                list(map(basename, it.dims)),
                indexing.LazilyIndexedArray(_Lazy(it)),
                it.attrs,
                {"preferred_chunks": dict(zip(map(basename, it.dims), it.grain or it.shape))},
            )
            for name, it in found.variables.items()
        }
        return xr.decode_cf(
            xr.Dataset(variables, attrs=found.groups[""]),
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            decode_timedelta=decode_timedelta,
            decode_coords=decode_coords,
            concat_characters=concat_characters,
            use_cftime=use_cftime,
            drop_variables=drop_variables,
        )
