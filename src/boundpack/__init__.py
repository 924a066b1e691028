"""Compression of numerical arrays under a bound that always holds."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import CorruptStreamError, DeviceError, Error, LimitError, UnsupportedStreamError

# These load on first use, which keeps `import boundpack` quick.
_MODULES = {
    **dict.fromkeys(("compress", "decompress", "open", "save"), ".array.api"),
    **dict.fromkeys(("Info", "info"), ".array.info"),
    "CompressedArray": ".array.reader",
}

if TYPE_CHECKING:
    from .array.api import compress, decompress, open, save
    from .array.info import Info, info
    from .array.reader import CompressedArray
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(_MODULES[name], __name__), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})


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
