"""Where the files of a Zarr store go."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from posixpath import dirname

from ... import remote
from ..._util.atomic import atomic_path
from .files import Files
from .signatures import identify

Put = Callable[[str, bytes | memoryview], None]  # takes a key, and its file's whole content


@contextmanager
def store_at(location: str, overwrite: bool, files: Files) -> Iterator[Put]:
    """The store appears whole or not at all. Behind a URL, it takes no room on a local disk."""
    if remote.is_url(location := remote.as_path(location)):
        with remote.writing_folder(location, overwrite) as put:
            yield put
        return
    with atomic_path(location, folder=True, overwrite=overwrite) as draft:
        files.scratch_folder = os.path.dirname(draft)
        yield partial(put_in_folder, draft)
        refuse_other_folder(location)  # one may have appeared since the work began


def refuse_other_folder(path: str) -> None:
    """No option lets an output replace a folder that is not a Zarr store."""
    if (
        os.path.isdir(path := remote.as_path(path))
        and os.listdir(path)
        and identify(path) != "Zarr"
    ):
        raise ValueError(f"{path} is a directory that holds something other than a Zarr store")


def put_in_folder(folder: str, key: str, data: bytes | memoryview) -> None:
    os.makedirs(os.path.dirname(path := os.path.join(folder, key)), exist_ok=True)
    try:
        with open(path, "xb") as file:
            file.write(data)
    except FileExistsError:
        raise ValueError(
            f"Zarr cannot hold {dirname(key)} on a disk that takes it for another name, "
            "such as one in another case: write a .h5 instead"
        ) from None
