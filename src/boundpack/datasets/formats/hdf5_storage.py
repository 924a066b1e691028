"""An original's chunks, lossless filters and fill value, which a plain file gets back."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

from h5py import h5z

from ..._util.boxes import Shape
from ...hdf5 import FILTER_ID
from . import notes
from .dataset import Attributes, Variable
from .hdf5_sources import filters
from .notes import UNFIT, Notes

# The numbers of those that hdf5plugin brings.
_PLUGINS = {"bzip2": 307, "blosc": 32001, "lz4": 32004, "zstd": 32015}
_CODECS = {h5z.FILTER_DEFLATE: "zlib", h5z.FILTER_SZIP: "szip", h5z.FILTER_LZF: "lzf"}
_CODECS |= {number: name for name, number in _PLUGINS.items()}
_BLOSC = {0: "blosc_lz", 1: "blosc_lz4", 2: "blosc_lz4hc", 4: "blosc_zlib", 5: "blosc_zstd"}
# What each codec's parameters may be. szip has whether it predicts, and the cells in a block;
# blosc has its level, its shuffle and its compressor.
_PARAMETERS: dict[str, list[Collection[int]]] = {
    "zlib": [range(10)],
    "szip": [range(2), range(2, 33, 2)],
    "lzf": [],
    "bzip2": [range(1, 10)],
    "blosc": [range(10), range(3), _BLOSC],
    "lz4": [],
    "zstd": [range(-(1 << 17), 23)],
}
_DEFLATE = "zlib", 4  # for any other codec, and so for a lossy one
_LARGEST_CHUNK = (1 << 32) - 1  # bytes
_ROW_BYTES = 16  # in a chunk, of a cell that varies in length


class Storage(NamedTuple):
    chunks: Shape
    codec: tuple[Any, ...]  # its name and parameters, or nothing
    shuffle: bool
    fletcher32: bool


def note(array: Any, cell: Shape) -> Notes:
    """`cell` is the shape of an array type."""
    if not array.chunks or FILTER_ID in (found := filters(array)):
        return {}
    shuffle, fletcher32 = (
        found.pop(it, None) is not None for it in (h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32)
    )
    known = (_codec(_CODECS[number], it) for number, it in found.items() if number in _CODECS)
    codec = next(known, None)
    if found and not codec:
        codec, shuffle = _DEFLATE, True
    return {
        "chunks": array.chunks + cell,
        "codec": codec,
        "shuffle": +shuffle,
        "fletcher32": +fletcher32,
    }


def _codec(name: str, words: Sequence[int]) -> tuple[Any, ...]:
    """A filter's words may end before those that have defaults."""
    match name:
        case "szip":
            return name, int(bool(words[0] & h5z.SZIP_NN_OPTION_MASK)), words[1]
        case "blosc":
            return name, *words[4:7], *(5, 1, 0)[len(words[4:7]) :]
        case "zstd":
            return name, (words[0] ^ 1 << 31) - (1 << 31) if words else 3  # it is signed
        case "zlib" | "bzip2":
            return name, (*words, 9)[0]
    return (name,)


def with_fill(attrs: Attributes, fill: Any) -> Attributes:
    """With a note of HDF5's own fill value, where a store would give its numbers another."""
    if "fill" in notes.get(attrs, notes.STORAGE):
        return attrs
    return notes.added(attrs, notes.STORAGE, fill=str(fill))  # as text, a 0 is not taken for none


def wanted_fill(variable: Variable) -> Any:
    """Of a variable of numbers."""
    with suppress(*UNFIT):
        text, dtype = notes.get(variable.attrs, notes.STORAGE)["fill"], variable.dtype
        return dtype.type(text if dtype.kind == "f" else int(text))
    return variable.fill


def wanted(variable: Variable, limits: Sequence[int | None]) -> Storage | None:
    """What its note says, as far as that fits. `limits` are the lengths that cannot grow."""
    said = notes.get(variable.attrs, notes.STORAGE)
    with suppress(*UNFIT):
        noted = [max(int(it), 1) for it in said["chunks"]]
        rank = len(variable.shape)
        noted = ([1] * rank + noted)[-rank:]  # a join may have added an axis in front
        chunks = [min(size, limit or size) for size, limit in zip(noted, limits)]
        cell = prod(variable.shape[len(limits) :]) * variable.dtype.itemsize
        cell = cell * (_ROW_BYTES // 8 if variable.dtype.hasobject else 1)
        if not limits or 0 in limits or cell > _LARGEST_CHUNK:
            return None
        while prod(chunks) * cell > _LARGEST_CHUNK:
            chunks[chunks.index(max(chunks))] //= 2
        codec = tuple(said.get("codec", ()))
        if codec and not _suits(codec, variable, prod(chunks)):
            codec = _DEFLATE
        fletcher32 = bool(said.get("fletcher32")) and not variable.dtype.hasobject
        return Storage(tuple(chunks), codec, bool(said.get("shuffle")), fletcher32)
    return None


def _suits(codec: tuple[Any, ...], variable: Variable, cells: int) -> bool:
    name, *parameters = codec
    allowed = _PARAMETERS.get(str(name))
    if allowed is None or len(allowed) != len(parameters):
        return False
    if not all(type(it) is int and it in its for it, its in zip(parameters, allowed)):
        return False
    if name == "szip":
        encodes = h5z.filter_avail(h5z.FILTER_SZIP) and (
            h5z.get_filter_info(h5z.FILTER_SZIP) & h5z.FILTER_CONFIG_ENCODE_ENABLED
        )
        return bool(encodes and variable.numeric and cells >= parameters[1])
    return name not in _PLUGINS or (not variable.dtype.hasobject and _has_plugin(name))


def _has_plugin(name: str) -> bool:
    """h5py may have found netCDF4's in its place, which are made for another copy of HDF5."""
    plugins = import_module("hdf5plugin")
    found = plugins.get_config().registered_filters.get(name, "")
    with suppress(RuntimeError):  # the other is in use
        return bool(found.startswith(plugins.PLUGIN_PATH) or plugins.register(name))
    return False


def for_h5py(storage: Storage | None) -> dict[str, Any]:
    """Keywords of `create_dataset`."""
    if storage is None:
        return {}
    more = storage._asdict()
    match more.pop("codec"):
        case "zlib", level:
            more |= {"compression": "gzip", "compression_opts": level}
        case "szip", predicts, block:
            more |= {"compression": "szip", "compression_opts": ("nn" if predicts else "ec", block)}
        case ("lzf",):
            more |= {"compression": "lzf"}
        case name, *parameters:
            words = [0] * 4 * (name == "blosc") + [it % (1 << 32) for it in parameters]
            more |= {"compression": _PLUGINS[name], "compression_opts": tuple(words)}
    return more


def for_netcdf(storage: Storage, file: Any) -> dict[str, Any]:
    """Keywords of `createVariable`, which has a shuffle only for deflate."""
    more = {"chunksizes": storage.chunks, "shuffle": storage.shuffle}
    more |= {"fletcher32": storage.fletcher32}
    match storage.codec:
        case "szip", predicts, block if file.has_szip_filter():
            coding = "nn" if predicts else "ec"
            more |= {"compression": "szip", "szip_coding": coding, "szip_pixels_per_block": block}
        case "blosc", level, shuffle, inner if file.has_blosc_filter():
            more |= {"compression": _BLOSC[inner], "complevel": level, "blosc_shuffle": shuffle}
        case "zstd", level if file.has_zstd_filter():
            more |= {"compression": "zstd", "complevel": level or 3}  # for which zstd takes 0
        case "bzip2", level if file.has_bzip2_filter():
            more |= {"compression": "bzip2", "complevel": level}
        case name, *parameters:
            more |= {
                "compression": "zlib",
                "complevel": parameters[0] if name == "zlib" else _DEFLATE[1],
            }
    return more
