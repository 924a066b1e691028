"""Compression of numerical arrays under a bound that always holds."""

from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING

from ._util.extras import needing
from .errors import CorruptStreamError, DeviceError, Error, LimitError, UnsupportedStreamError

# These load on first use, which keeps `import boundpack` quick.
_MODULES = {
    **dict.fromkeys(("compress", "compress_many", "compress_to_device", "save"), ".array.api"),
    **dict.fromkeys(("decompress", "decompress_many", "open", "upload"), ".array.api"),
    **dict.fromkeys(("DeviceInfo", "devices"), ".gpu.catalogue"),
    "Tensor": ".tensor.tensor",
    "Colorimetry": ".tensor.images",
    "Quantization": ".tensor.quantization",
    **dict.fromkeys(("MemoryKind", "memory_kinds"), ".tensor.kinds"),
    **dict.fromkeys(("Info", "info"), ".array.info"),
    "CompressedArray": ".array.reader",
    **dict.fromkeys(("Cell", "Symbol"), ".array.learned.cell"),
    "Model": ".array.learned.model",
    "train": ".array.learned.train",
    "compress_dataset": ".datasets.api",
    "encoding": ".datasets.encoding",
    "VariableSummary": ".datasets.convert",
    "NumcodecsCodec": ".adapters.numcodecs",
    "ZarrCodec": ".adapters.zarr",
}
_SUBMODULES = ("depth", "gpu", "image", "ir", "tensor", "tiny", "wire")

if TYPE_CHECKING:
    from . import depth, gpu, image, ir, tensor, tiny, wire
    from .adapters.numcodecs import NumcodecsCodec as NumcodecsCodec
    from .adapters.zarr import ZarrCodec as ZarrCodec
    from .array.api import (
        compress,
        compress_many,
        compress_to_device,
        decompress,
        decompress_many,
        open,
        save,
        upload,
    )
    from .array.info import Info, info
    from .array.learned.cell import Cell, Symbol
    from .array.learned.model import Model
    from .array.learned.train import train
    from .array.reader import CompressedArray
    from .datasets.api import compress_dataset
    from .datasets.convert import VariableSummary
    from .datasets.encoding import encoding
    from .gpu.catalogue import DeviceInfo, devices
    from .tensor.images import Colorimetry
    from .tensor.kinds import MemoryKind, memory_kinds
    from .tensor.quantization import Quantization
    from .tensor.tensor import Tensor
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with needing("zarr", name) if name.endswith("Codec") else nullcontext():
            globals()[name] = found = getattr(import_module(_MODULES[name], __name__), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"

# The codecs are left out, so that `import *` works without their libraries.
__all__ = [
    "Cell",
    "Colorimetry",
    "CompressedArray",
    "CorruptStreamError",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Info",
    "LimitError",
    "MemoryKind",
    "Model",
    "Quantization",
    "Symbol",
    "Tensor",
    "UnsupportedStreamError",
    "VariableSummary",
    "compress",
    "compress_dataset",
    "compress_many",
    "compress_to_device",
    "decompress",
    "decompress_many",
    "depth",
    "devices",
    "encoding",
    "gpu",
    "image",
    "info",
    "ir",
    "memory_kinds",
    "open",
    "save",
    "tensor",
    "tiny",
    "train",
    "upload",
    "wire",
]
