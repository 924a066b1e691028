"""Picture files, for the commands that take or give one."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..formats.files import open_binary
from ..wire.samples import pillow

_BEYOND_PILLOW = (".heic", ".heif", ".jxl", ".exr", ".dng", ".arw", ".cr2", ".cr3", ".nef", ".raf")


@contextmanager
def opened_picture(source: str) -> Iterator[Any]:
    Image = pillow()
    with open_binary(source) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # larger ones still raise
        try:
            picture = Image.open(file)
        except (Image.UnidentifiedImageError, Image.DecompressionBombError) as error:
            raise ValueError(
                f"{source} is no picture that Pillow reads, or is too large"
            ) from error
        yield picture


def refuse_picture_name(target: str, usual: str) -> None:
    """No viewer could open it, and `encode --force *.jpg` must not cost the last photo."""
    suffix = Path(target).suffix.lower()
    if suffix in _BEYOND_PILLOW or pillow().registered_extensions().get(suffix, "BPI") != "BPI":
        raise ValueError(f"{target} names another format: end OUT in {usual}")


def format_of(target: str) -> str:
    Image = pillow()
    if (kind := Image.registered_extensions().get(Path(target).suffix.lower())) not in Image.SAVE:
        raise ValueError(f"Pillow writes no format for the name {target}: try .png")
    return str(kind)
