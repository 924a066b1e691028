"""Puts AEIC's bundle on this machine."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path
from typing import BinaryIO

from .._util.arguments import flag
from .._util.atomic import atomic_file
from .._util.progress import Callback, Progress
from ..errors import CorruptStreamError
from .manifest import AEIC, NAME, SENDING, File, manifest_in

PathLike = str | os.PathLike[str]

_PUBLISHED = "https://huggingface.co/zjs81/aeic-se-onnx/resolve/main"
_BLOCK, _PATIENCE = 1 << 20, 60  # bytes, and seconds


def aeic_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "boundpack" / "aeic"


def fetch(
    name: str = "aeic",
    *,
    source: PathLike | None = None,
    folder: PathLike | None = None,
    send_only: bool = False,
    progress: Callback | None = None,
) -> Path:
    """Downloads or copies a bundle, verifies the published hashes, and returns its folder.

    Files that are already there and sound are kept, so a broken download can be run again.

    Args:
        name: "aeic" is the only one.
        source: The URL or the folder that has the files; by default, Hugging Face.
        folder: By default, the one where `Bundle("aeic")` looks.
        send_only: Takes 68 MB, not 1 GB.
    """
    if name != "aeic":
        raise ValueError(f"only 'aeic' can be fetched, not {name!r}: our own bundle is built in")
    send_only = flag("send_only", send_only)
    source = _PUBLISHED if source is None else source
    is_remote = isinstance(source, str) and source.startswith(("https://", "http://"))
    files = [it for role, it in AEIC.files.items() if role in SENDING or not send_only]
    if ((target := Path(folder or aeic_folder())) / NAME).exists() and manifest_in(target) != AEIC:
        raise FileExistsError(f"{target} holds another bundle: choose another folder")
    target.mkdir(parents=True, exist_ok=True)
    total, done, report = sum(it.nbytes for it in files) or 1, 0, Progress(progress)
    for file in files:
        stretch = report.between(done / total, (done := done + file.nbytes) / total)
        if not (path := target / file.name).is_file() or File.of(path) != file:
            _copy(f"{os.fspath(source).rstrip('/')}/{file.name}", is_remote, file, path, stretch)
    with atomic_file(target / NAME) as written:
        written.write(AEIC.to_json().encode())
    report.report(1)
    return target


def _open(place: str, is_remote: bool) -> BinaryIO:
    if not is_remote:
        if not os.path.isfile(place):
            raise FileNotFoundError(
                f"there is no {place}: give a folder that has AEIC's files, or --send-only if it "
                "has only those for sending"
            )
        return open(place, "rb")
    try:
        response: BinaryIO = urllib.request.urlopen(place, timeout=_PATIENCE)
    except (OSError, http.client.HTTPException) as error:
        if hasattr(error, "close"):
            error.close()
        raise OSError(
            f"{place} cannot be downloaded ({error}): get the files another way, and give their "
            "folder as the source"
        ) from None
    return response


def _copy(place: str, is_remote: bool, file: File, path: Path, progress: Progress) -> None:
    digest, size = hashlib.sha256(), 0
    with _open(place, is_remote) as source, atomic_file(path) as target:
        try:
            while size <= file.nbytes and (block := source.read(_BLOCK)):
                digest.update(block)
                size += target.write(block)
                progress.report(min(size / max(file.nbytes, 1), 1))
        except http.client.HTTPException as error:
            raise OSError(f"the download of {place} broke off: run it again") from error
        if getattr(source, "length", 0) and size < file.nbytes:  # what the server still owes
            raise OSError(f"the download of {place} broke off: run it again")
        if (size, digest.hexdigest()) != (file.nbytes, file.sha256):
            raise CorruptStreamError(
                f"{place} does not have the hash that the bundle names, and was not installed: "
                "try again, or from another source"
            )
