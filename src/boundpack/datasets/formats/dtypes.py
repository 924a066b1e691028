"""A NumPy type as JSON, with its fields' offsets and the marks that h5py puts on it."""

from contextlib import suppress
from typing import Any, cast

import numpy as np

from ..._util.dtypes import DType
from .notes import UNFIT

_STRINGS = {"str": str, "bytes": bytes}


def describe(dtype: DType) -> Any:
    if dtype.names is not None:
        fields: Any = dtype.fields
        members = [[name, describe(fields[name][0]), fields[name][1]] for name in dtype.names]
        return {"fields": members, "size": dtype.itemsize, "aligned": dtype.isalignedstruct}
    if dtype.subdtype:
        return {"base": describe(dtype.base), "shape": list(dtype.shape)}
    marks, found = dict(dtype.metadata or {}), dict[str, Any]()
    if "enum" in marks:
        found["enum"] = {name: int(it) for name, it in marks["enum"].items()}
    if (inner := marks.get("vlen")) is not None:
        text = inner is str or inner is bytes
        found["vlen"] = inner.__name__ if text else describe(np.dtype(inner))
    found |= {name: it for name, it in marks.items() if isinstance(it, str | int)}
    plain = "T" if dtype.kind == "T" else dtype.str
    return {"type": plain, "marks": found} if found else plain


def described(description: Any) -> DType:
    if isinstance(description, str):
        return np.dtype(description)
    if "fields" in description:
        members = description["fields"]
        layout: Any = {
            "names": [name for name, _, _ in members],
            "formats": [described(it) for _, it, _ in members],
            "offsets": [offset for _, _, offset in members],
            "itemsize": description["size"],
        }
        return cast(DType, np.dtype(layout, align=description["aligned"]))
    if "base" in description:
        return np.dtype((described(description["base"]), tuple(description["shape"])))
    marks = dict(description["marks"])
    if (inner := marks.get("vlen")) is not None:
        marks["vlen"] = _STRINGS.get(str(inner)) or described(inner)
    return np.dtype(str(description["type"]), metadata=marks)


def in_noted_order(description: Any, dtype: DType) -> DType | None:
    """None unless the description is of that type, whatever the order of its bytes."""
    with suppress(*UNFIT):
        if (noted := described(description)).newbyteorder("=") == dtype:
            return noted
    return None
