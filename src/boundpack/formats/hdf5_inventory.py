"""Checks an HDF5 or netCDF-4 store without its original."""

from collections.abc import Iterator

from ..progress import Progress
from . import hdf5_reader
from .files import Files, reading
from .inventory import Finding


def verify(
    location: str, files: Files, progress: Progress, threads: int | None
) -> Iterator[Finding]:
    try:
        with reading(location):
            for variable in hdf5_reader.read(location, files).variables.values():
                for box in variable.boxes():
                    variable.read(files, box)
    except ValueError as error:
        yield Finding("damaged", "", str(error))
    yield Finding("unknown", "", "it has no inventory, so lost and misplaced chunks cannot be told")
    progress.report(1.0)
