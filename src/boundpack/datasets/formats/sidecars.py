"""Fetches an image behind a URL, with the files beside it that may add to its meaning."""

import os

from ... import remote
from .files import Files

_AFTER_NAME = (".aux.xml", ".aux", ".msk", ".ovr", ".msk.ovr")
_AFTER_STEM = (".aux", ".wld", ".pgw", ".pngw", ".rpb", "_rpc.txt", ".tab", ".xml")


def fetch(url: str, files: Files) -> dict[str, str]:
    """The URL of each local copy, the image's first. Its reader chooses among the others."""
    stem, suffix = os.path.splitext(name := remote.name_of(url))
    worlds = (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w") if suffix[2:] else ()
    parts = [(name, it) for it in _AFTER_NAME] + [(stem, it) for it in (*_AFTER_STEM, *worlds)]
    names = {start + it for start, end in parts for it in (end.lower(), end.upper())} - {name}
    folder, urls = files.scratch_directory(), [url, *remote.neighbours(url, sorted(names))]
    # An escape in a web address may stand for a slash.
    copies = {os.path.join(folder, remote.name_of(it).replace("/", "_")): it for it in urls}
    for path, source in copies.items():
        with open(path, "wb") as file:
            file.writelines(remote.blocks(source))
    return copies
