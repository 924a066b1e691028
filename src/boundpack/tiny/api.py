"""The packet codec in one call each way."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .._util.progress import Callback
from ..wire.pieces import Buffer
from .bundle import Bundle, Pixels
from .install import PathLike


def _opened(
    bundle: Bundle | PathLike | None, threads: int | None
) -> AbstractContextManager[Bundle]:
    if not isinstance(bundle, Bundle):
        return Bundle(bundle, threads=threads)
    if threads is not None:
        raise ValueError("a Bundle has its own threads: give them when you load it")
    return nullcontext(bundle)


def encode(
    image: Any,
    max_bytes: int = 157,
    *,
    bundle: Bundle | PathLike | None = None,
    threads: int | None = None,
    progress: Callback | None = None,
) -> bytes:
    """The best likeness of a photo that fits `max_bytes`, header included, or else ValueError.

    Args:
        image: A Pillow image, a tensor, or uint8 of shape (height, width, 3).
        max_bytes: The built-in bundle is made for 100 to 1,600.
        bundle: By default the built-in one; "aeic"; a folder; or a `Bundle`, which stays open.
        progress: Gets the fraction done. An exception from it cancels the work.
    """
    with _opened(bundle, threads) as opened:
        return opened.encode(image, max_bytes, progress=progress)


def decode(
    blob: Buffer,
    *,
    bundle: Bundle | PathLike | None = None,
    threads: int | None = None,
    progress: Callback | None = None,
) -> Pixels:
    """RGB in the photo's proportions, with 512 pixels on the longer side."""
    with _opened(bundle, threads) as opened:
        return opened.decode(blob, progress=progress)
