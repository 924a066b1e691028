"""python-isal and pybase64 where they are installed, and else the standard library."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

zlib: Any = import_module("isal.isal_zlib" if find_spec("isal") else "zlib")
base64: Any = import_module("pybase64" if find_spec("pybase64") else "base64")


def libraries() -> dict[str, str]:
    """Which library does "deflate" and which "base64". The `wire` extra installs the fast ones."""
    return {"deflate": zlib.__name__.partition(".")[0], "base64": base64.__name__}
