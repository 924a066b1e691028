"""`encoding`: the codecs, set up for xarray to write a dataset with."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from posixpath import basename, dirname
from typing import Any, Literal

import numpy as np

from .._util.arguments import flag
from .._util.dtypes import Array, Number
from .._util.extras import needing
from .._util.progress import Progress
from ..adapters.chunks import Settings, for_variable, options_of
from ..meaning import ATTRIBUTES, Meaning, outside
from . import plan
from .api import Dimensions, PerVariable, Thresholds
from .asked import KEYWORDS, Asked
from .bounds import kept_values, passed_by
from .formats import cf, references
from .formats.bound import Bound
from .formats.conventions import role_of
from .formats.dataset import Dataset, Variable
from .formats.files import Files
from .runners import Runner, Task, open_runner
from .widening import widened

_FORMATS = ("zarr", "zarr2", "netcdf")


def encoding(
    dataset: Any,
    *,
    abs_error: PerVariable = None,
    range_error: PerVariable = None,
    pointwise_error: PerVariable = None,
    rmse: PerVariable = None,
    psnr: PerVariable = None,
    per: Dimensions = None,
    thresholds: Thresholds = (),
    format: Literal["zarr", "zarr2", "netcdf"] = "zarr",
    keep: Number | Iterable[Number] = (),
    rewritable: bool = True,
    effort: Literal["fast", "default", "best"] = "default",
    overviews: bool = False,
    chunks: Mapping[str, int] | None = None,
    threads: int | None = None,
) -> dict[str, dict[str, Any]]:
    """What to pass as `encoding=` to the `to_zarr` or `to_netcdf` of an xarray Dataset or DataTree.

    The bounds are those of `compress_dataset`, and pass by the same variables. They hold for the
    values as they are in memory. Missing cells stay missing, and valid ones valid. A codec does not
    know where its chunk lies, so `per` and a map of bounds need `compress_dataset`.

    Args:
        format: "zarr" for Zarr 3, "zarr2" for `to_zarr(zarr_format=2)`, and "netcdf" for
            `to_netcdf(engine="h5netcdf")`.
        rewritable: Whether a chunk that is written in pieces, as by appends, stays compressed under
            its abs_error or range_error.
        overviews: Whether each chunk of Zarr 3 stores what makes its overviews cheap.
        chunks: Lengths by dimension. The others are those of Dask's chunks, or else are chosen.
    """
    if format not in _FORMATS:
        raise ValueError(f"format must be one of {', '.join(map(repr, _FORMATS))}, not {format!r}")
    if not type(dataset).__module__.startswith("xarray") and not hasattr(dataset, "data_vars"):
        raise TypeError(f"expected an xarray Dataset, not {type(dataset).__name__}")
    from .formats import xarray

    rewritable, overviews = flag("rewritable", rewritable), flag("overviews", overviews)
    if overviews and format != "zarr":
        raise ValueError('only Zarr 3 reads part of a chunk, so overviews=True needs format="zarr"')
    named: tuple[object, ...] = abs_error, range_error, pointwise_error, rmse, psnr, thresholds, per
    asked = Asked.parse(dict(zip(KEYWORDS, named)))
    if asked.per or any(it.map for it in asked.everything):
        raise ValueError(
            "a codec does not know where its chunk lies, so it can take neither per nor a map of "
            "bounds: use compress_dataset"
        )
    request = plan.Request(**vars(asked), keep=keep, effort=effort, chunks=chunks or {})
    found, nodes = xarray.read(dataset), xarray.nodes(dataset)
    passed, groups = passed_by(found), dict[str, dict[str, Any]]()
    data = set(references.data_variables(found))
    with Files() as files, open_runner(files, threads) as run:
        for name, decision in plan.decide(found, request, run, Progress()).items():
            source, variable = nodes[dirname(name)].variables[basename(name)], found.variables[name]
            if name in passed and not decision.promised:
                if checked := _own_codec(format, variable):
                    entry = {k: it for k, it in source.encoding.items() if _is_convention(k)}
                    groups.setdefault(dirname(name), {})[basename(name)] = entry | checked
                continue
            if packed := xarray.packed_for_range(source):
                variable = _repacked(name, variable, packed, decision.bound, run)
            entry = _conventions(variable, source.attrs)
            (mode, value, *_), meaning = decision.bound, variable.meaning
            stored = decision.bound.through(partial(meaning.stored_bound, rounded=bool(packed)))
            stored = stored._replace(thresholds=meaning.stored_thresholds(stored.thresholds))
            settings = Settings(
                **stored.for_codec(),
                keep=kept_values(variable, request.keep),
                # Only the codec for Zarr 3 can tell when a chunk is written in pieces.
                rewritable=rewritable and (format != "zarr" or mode in ("abs_error", "lossless")),
                effort=effort,
                overviews=overviews,
            )
            lengths = _chunks(found, name, source, request.chunks, format)
            if lengths and (value or not plan.stays_plain(variable, name in data)):
                entry |= _codec(format, for_variable(settings, variable.meaning), lengths)
            else:
                entry |= _own_codec(format, variable)
            groups.setdefault(dirname(name), {})[basename(name)] = entry
    if not hasattr(dataset, "subtree"):
        return groups.get("", {})
    return {f"/{path}": entries for path, entries in groups.items()}


def _conventions(variable: Variable, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """An entry replaces the variable's own encoding, so it must restate what is to stay of that."""
    hidden = (*attrs, "coordinates", cf.WIDENED)
    entry = {name: it for name, it in variable.attrs.items() if name not in hidden}
    if "_FillValue" not in variable.attrs:
        entry["_FillValue"] = None
    elif not np.array_equal(entry.get("missing_value", ()), variable.attrs["_FillValue"]):
        entry.pop("missing_value", None)  # xarray writes one mark, and refuses two
    return entry | {"dtype": variable.dtype}


def _is_convention(key: str) -> bool:
    """Of a key of xarray's encoding: whether it says what values mean, and not how they lie."""
    return key in (*ATTRIBUTES, "dtype", "units", "calendar") or role_of(key) is not None


def _repacked(
    name: str, variable: Variable, packed: Variable, bound: Bound, run: Runner
) -> Variable:
    """No encoding can change an attribute, so a range in stored units needs its packing."""
    if bound.value and "_Unsigned" not in packed.attrs:
        packed = widened(packed, rounded=True, netcdf=False)
    step = partial(_fits, cf.unsigned(packed).meaning, bound)
    if not all(run(Task(variable.piece(box), [step]) for box in variable.boxes())):
        raise ValueError(
            f"the valid range of {name} is in the units of its packing, which cannot hold its "
            "values to the bound: put the range in physical units and call drop_encoding(), or "
            "use compress_dataset"
        )
    others = {k: it for k, it in variable.attrs.items() if k not in ATTRIBUTES}
    return replace(variable, dtype=packed.dtype, attrs=others | packed.attrs, fill=None)


def _fits(meaning: Meaning, bound: Bound, values: Array) -> bool:
    """Whether packing them costs no more than the bound, or than the rounding that they have."""
    assert meaning.packing
    if meaning.dtype.kind == "f":
        return True
    if not meaning.missing.marks and np.isnan(values).any():
        return False
    values = values[~np.isnan(values)]
    steps, ends = np.rint(meaning.packing.pack(values)), np.iinfo(meaning.dtype)
    if outside((ends.min, ends.max), steps).any() or np.isin(steps, meaning.missing.marks).any():
        return False
    allowed = bound.value * (np.abs(values) if bound.mode == "pointwise_error" else 1)
    rounding = 2 * np.spacing(np.abs(values) + values.dtype.type(abs(meaning.packing.offset)))
    error = np.abs((unpacked := meaning.packing.unpack(steps)) - values)
    if any((np.sign(unpacked - it) != np.sign(values - it)).any() for it in bound.thresholds):
        return False
    return bool((error <= np.maximum(np.maximum(allowed, bound.floor), rounding)).all())


def _chunks(
    dataset: Dataset, name: str, source: Any, asked: Mapping[str, int], format: str
) -> tuple[int, ...] | None:
    """xarray refuses Zarr chunks that two of Dask's would share."""
    lazy = {dim: max(*sizes, 1) for dim, sizes in source.chunksizes.items()}
    return plan.chunks_of(dataset, name, lazy | dict(asked), format.removesuffix("2"))


def _own_codec(format: str, variable: Variable) -> dict[str, Any]:
    """One that every reader of the format has, with a checksum."""
    if not variable.numeric or not variable.shape or 0 in variable.shape:
        return {}
    if format == "netcdf":
        return {"zlib": True, "fletcher32": True}
    with needing("zarr", "this format"):
        from numcodecs import Zstd
        from zarr.codecs import ZstdCodec
    return {"compressors": (Zstd if format == "zarr2" else ZstdCodec)(checksum=True)}


def _codec(format: str, settings: Settings, chunks: tuple[int, ...]) -> dict[str, Any]:
    options = options_of(settings) | {"physical": False}
    if format == "netcdf":
        from .. import hdf5

        return hdf5.options(**options) | {"chunksizes": chunks}
    with needing("zarr", "this format"):
        from ..adapters.numcodecs import NumcodecsCodec
        from ..adapters.zarr import ZarrCodec
    if format == "zarr2":
        return {"compressors": NumcodecsCodec(**options), "filters": None, "chunks": chunks}
    return {"serializer": ZarrCodec(**options), "compressors": None, "chunks": chunks}
