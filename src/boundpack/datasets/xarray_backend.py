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

if TYPE_CHECKING:
    from .formats.dataset import Variable

if find_spec("h5py") or find_spec("netCDF4"):
    import_module("..hdf5", __package__)


class _Lazy(BackendArray):
    def __init__(self, variable: "Variable") -> None:
        self.shape, self.dtype, self._piece = variable.shape, variable.dtype, variable.piece

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        """xarray passes no negative steps, and at most one list. A stream's pieces take both."""
        from .formats.files import Files

        is_single = [not isinstance(it, slice | np.ndarray) for it in key]
        sides: Any = tuple(
            slice(it, it + 1 or None) if single else it for it, single in zip(key, is_single)
        )
        shape = [
            len(range(length)[it] if isinstance(it, slice) else it)
            for it, length in zip(sides, self.shape)
        ]
        with Files() as files:
            values = self._piece(sides)(files) if all(shape) else np.empty(shape, self.dtype)
        return values[(*(0 if single else slice(None) for single in is_single), ...)]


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
