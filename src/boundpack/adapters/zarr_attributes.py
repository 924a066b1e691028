"""The attributes of a Zarr 3 array, which Zarr does not pass to its codecs."""

import base64
import json
import struct
from contextlib import suppress
from typing import Any

import numpy as np
from zarr.abc.store import ByteSetter
from zarr.core.array_spec import ArraySpec
from zarr.storage import StorePath

from .._util.dtypes import DType
from ..meaning import Meaning


async def attributes_around(chunk: ByteSetter, spec: ArraySpec) -> dict[str, Any] | None:
    """As the store has them now. A chunk within a shard has no path to find them by."""
    if not isinstance(chunk, StorePath):
        return None
    folders = chunk.path.split("/")
    # The chunk's key is like c/0/0, c.0.0 or 0.0, or 0/0.
    for depth in dict.fromkeys((spec.ndim + 1, 1, spec.ndim or 1)):
        if depth > len(folders):
            continue
        found = await chunk.store.get("/".join([*folders[:-depth], "zarr.json"]), spec.prototype)
        if found is not None and (node := json.loads(found.to_bytes()))["node_type"] == "array":
            return dict(node.get("attributes") or {})
    return None


def meaning_of(dtype: DType, attrs: dict[str, Any]) -> Meaning:
    if (fill := attrs.get("_FillValue")) is not None:
        attrs = attrs | {"_FillValue": decode_fill(fill, dtype)}
    return Meaning.of(dtype, attrs)


def decode_fill(value: Any, dtype: DType) -> Any:
    """xarray writes a `_FillValue` in base64, if it is of floats or of characters."""
    with suppress(ValueError, TypeError, OverflowError, struct.error):
        if isinstance(value, list) and dtype.kind == "c":
            return dtype.type(complex(*(decode_fill(it, np.dtype(float)) for it in value)))
        if isinstance(value, str) and dtype.kind in "fS":
            data = base64.standard_b64decode(value)
            value = struct.unpack("<d", data)[0] if dtype.kind == "f" else data
        return dtype.type(value) if dtype.kind in "fiub" else value
    return value
