"""Checks one store or stream for damage, with no original."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from .. import remote
from .._util.atomic import is_draft
from .._util.extras import needing
from .._util.progress import Progress
from ..errors import CorruptStreamError
from .formats.files import Files
from .formats.inventory import Finding, decode_all
from .formats.signatures import identify


def verify_file(
    location: str, models: Sequence[Path], threads: int | None, progress: Progress
) -> Iterator[Finding]:
    kind = identify(location)
    if is_draft(remote.name_of(location)):
        yield Finding("damaged", "", "it is the draft of an output that was never finished")
    elif kind in ("Zarr", "HDF5"):
        with needing(kind.lower(), "this format"):
            module = import_module(f".formats.{kind.lower()}_inventory", __package__)
        with Files() as files:
            yield from module.verify(location, files, progress, threads)
    elif kind in ("boundpack", "boundpack image", "boundpack model"):
        try:
            _decode(kind, location, models, threads, progress)
        except CorruptStreamError as error:
            yield Finding("damaged", "", str(error))
    else:
        raise ValueError(f"{location} is no archive, store or stream of boundpack's, or is damaged")


def _decode(
    kind: str, location: str, models: Sequence[Path], threads: int | None, progress: Progress
) -> None:
    if kind == "boundpack model":
        from ..array.learned.model import Model

        Model.load(location)
    elif kind == "boundpack image":
        from .. import image

        image.decode(location, threads=threads)
    else:
        decode_all(location, threads, models, progress)
