"""Compression of numerical arrays under a bound that always holds."""

from .array.api import compress, decompress, open, save
from .array.info import Info, info
from .array.reader import CompressedArray
from .errors import CorruptStreamError, DeviceError, Error, LimitError, UnsupportedStreamError

__version__ = "0.1.0"

__all__ = [
    "CompressedArray",
    "CorruptStreamError",
    "DeviceError",
    "Error",
    "Info",
    "LimitError",
    "UnsupportedStreamError",
    "compress",
    "decompress",
    "info",
    "open",
    "save",
]
