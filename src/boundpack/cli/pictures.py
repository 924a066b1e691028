"""Picture files, for the commands that take or give one."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from ..datasets.formats.files import open_binary
from ..wire.colors import in_srgb
from ..wire.samples import pillow

_BEYOND_PILLOW = (".heic", ".heif", ".jxl", ".exr", ".dng", ".arw", ".cr2", ".cr3", ".nef", ".raf")
# The formats in which Pillow stores a profile, by channels. WebP has no grey to go with one.
_WITH_PROFILE = {1: ("PNG", "JPEG", "TIFF"), 3: ("PNG", "JPEG", "TIFF", "WEBP", "AVIF")}
# The formats that keep every pixel.
_EXACT = ("PNG", "TIFF", "WEBP", "JPEG2000", "BMP", "DIB", "PPM", "TGA", "SGI", "QOI", "EPS")
_WITH_ALPHA = ("PNG", "TIFF", "WEBP", "JPEG2000", "TGA")
_CLOSEST: dict[str, dict[str, Any]] = {
    "WEBP": {"lossless": True, "exact": True},
    "JPEG": {"quality": 100, "subsampling": "4:4:4"},
    "AVIF": {"quality": 100, "subsampling": "4:4:4"},
}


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


def exact_format_of(target: str) -> str:
    if (kind := format_of(target)) not in _EXACT:
        raise ValueError(
            f"{kind} may add errors of its own, beyond the picture's bound: "
            "end OUT in .png, .tif or .webp"
        )
    return kind


def require_alpha(kind: str) -> None:
    if kind not in _WITH_ALPHA:
        raise ValueError(
            f"the picture has alpha, which is not written to {kind}: end OUT in .png, .tif or .webp"
        )


def save_picture(pixels: NDArray[Any], profile: bytes | None, file: BinaryIO, kind: str) -> None:
    """With its profile, or else converted to sRGB. `pixels` has its channels last."""
    if kind not in _WITH_PROFILE[1 if pixels.shape[2] < 3 else 3]:
        pixels, profile = in_srgb(pixels, profile), None
    picture = pillow().fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    options = _CLOSEST.get(kind, {}) | ({"icc_profile": profile} if profile else {})
    picture.save(file, kind, **options)
