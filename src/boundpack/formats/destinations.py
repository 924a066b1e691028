"""Where the files of a Zarr store go."""

import os
from collections.abc import Callable
from posixpath import dirname

Put = Callable[[str, bytes | memoryview], None]  # takes a key, and its file's whole content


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
