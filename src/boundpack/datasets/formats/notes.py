"""What only HDF5, netCDF or Zarr knows of a group or variable, as JSON in attributes.

Notes hold only what a writer would not do by itself, so most things have none. They may have gone
stale or been edited, so a writer follows one only as far as it fits.
"""

import json
from contextlib import suppress
from typing import Any

from .dataset import Attributes

NAMES = "boundpack_hdf5", "boundpack_netcdf", "boundpack_storage", "boundpack_zarr"
HDF5, NETCDF, STORAGE, ZARR = NAMES
# What following a note raises if it does not fit.
UNFIT = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)

Notes = dict[str, Any]


def parse(text: Any) -> Notes:
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(notes := json.loads(text), dict):
            return notes
    return {}


def part(notes: Notes, key: str) -> Notes:
    return found if isinstance(found := notes.get(key), dict) else {}


def get(attrs: Attributes, name: str) -> Notes:
    return parse(attrs[name]) if name in attrs else {}


def some(**entries: Any) -> Notes:
    return {key: it for key, it in entries.items() if it}


def added(attrs: Attributes, name: str, /, **more: Any) -> Attributes:
    """Empty entries are left out."""
    notes = {key: it for key, it in (get(attrs, name) | more).items() if it}
    if not notes:
        return {key: it for key, it in attrs.items() if key != name}
    return attrs | {name: json.dumps(notes, separators=(",", ":"))}


def without(attrs: Attributes) -> Attributes:
    return {name: it for name, it in attrs.items() if name not in NAMES}
