"""Importing this makes Pillow's `Image.open` and `save` handle fitted images, as .bpi."""

from typing import IO, Any

from . import image
from ._util.extras import needing
from .errors import Error
from .image.stream import MAGIC

with needing("image", "the Pillow plugin"):
    from PIL import Image, ImageFile

__all__: list[str] = []  # importing it is its whole use

FORMAT = "BPI"


class _File(ImageFile.ImageFile):  # type: ignore[misc]
    format, format_description = FORMAT, "boundpack fitted image"

    def _open(self) -> None:
        start = self.fp.tell()
        try:
            found = image.info(self.fp.read())
        except Error as error:
            raise OSError(str(error)) from error  # what Pillow's callers catch
        self._size, self._mode = (found.width, found.height), "L" if found.grey else "RGB"
        self._mode += "A" * (found.alpha_nbytes > 0)
        if found.icc_profile:
            self.info["icc_profile"] = found.icc_profile
        self.tile = [ImageFile._Tile(FORMAT, (0, 0, *self.size), start, None)]


class _Decoder(ImageFile.PyDecoder):  # type: ignore[misc]
    _pulls_fd = True

    def decode(self, buffer: Any) -> tuple[int, int]:
        try:
            pixels = image.decode(self.fd.read())
        except Error as error:
            raise OSError(str(error)) from error
        self.set_as_raw((pixels[..., ::3] if self.mode in ("L", "LA") else pixels).tobytes())
        return -1, 0


def _save(picture: Any, file: IO[bytes], name: object) -> None:
    """Takes the options of `boundpack.image.encode`. Like Pillow's own, it ignores others."""
    known = image.encode.__kwdefaults__ or {}
    options = {key: it for key, it in picture.encoderinfo.items() if key in known}
    file.write(image.encode(picture, **options))


Image.register_open(FORMAT, _File, lambda start: start.startswith(MAGIC))
Image.register_decoder(FORMAT, _Decoder)
Image.register_save(FORMAT, _save)
Image.register_extension(FORMAT, ".bpi")
