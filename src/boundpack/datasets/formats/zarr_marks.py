"""`_FillValue` and `missing_value`, in a form that is JSON and that xarray masks by."""

import base64
import struct
from typing import Any

import numpy as np

from ..._util.dtypes import DType
from ...adapters.zarr_attributes import decode_fill
from ...meaning import MARKS, as_cells, numbers
from .attributes import from_json, strict, to_json
from .dataset import Attributes, Variable

FILL, MISSING = MARKS


def unfit(variable: Variable) -> str | None:
    infinite = {it for it in _marks(variable) if np.isinf(it)}
    return "Zarr's attributes can mark only one infinity as missing" if len(infinite) > 1 else None


def _marks(variable: Variable) -> list[float]:
    if variable.dtype.kind != "f":
        return []
    cells = (as_cells(variable.attrs.get(name), variable.dtype) for name in MARKS)
    return [it for some in cells for it in some.tolist()]


def shown(variable: Variable) -> dict[str, Any]:
    """The two attributes for the store. xarray cannot open an array with a fill that is unfit."""
    attrs, dtype = variable.attrs, variable.dtype
    marks = {name: attrs[name] for name in MARKS if name in attrs}
    if dtype.kind in "fiu" and not np.isfinite(missing := numbers(marks.get(MISSING))).all():
        # NaN needs no mark, and only a fill value can be infinite.
        kept = missing[np.isfinite(missing)].tolist()
        if infinite := [it for it in _marks(variable) if np.isinf(it)]:
            kept += [it for it in as_cells(marks.get(FILL), dtype).tolist() if np.isfinite(it)]
            marks[FILL] = infinite[0]
        del marks[MISSING]
        marks |= {MISSING: kept if kept[1:] else kept[0]} if kept else {}
    if (fill := marks.pop(FILL, None)) is not None:
        if (encoded := _encoded(fill, dtype)) is not None:
            marks[FILL] = encoded
        elif dtype.hasobject and isinstance(fill, str):
            others = [it for it in np.ravel(marks.get(MISSING, ())).tolist() if it != fill]
            marks[MISSING] = [fill, *others] if others else fill
    plain: dict[str, Any] = strict(to_json(marks)[0])
    return plain


def _encoded(fill: Any, dtype: DType) -> Any:
    if dtype.kind == "c" and np.asarray(fill).dtype.kind in "fiuc" and np.size(fill):
        first = np.ravel(fill)[0].astype(dtype)
        return [_base64(first.real), _base64(first.imag)]
    if dtype.kind not in "fiub" or not (cells := as_cells(fill, dtype)).size:
        return None
    return _base64(cells[0]) if dtype.kind == "f" else cells[0].item()


def _base64(value: float) -> str:
    return base64.standard_b64encode(struct.pack("<d", value)).decode()


def stored(variable: Variable) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """All its attributes as JSON, their types, and a note on the marks if those would not do."""
    (values, types), marks = to_json(variable.attrs), shown(variable)
    own = {name: it for name, it in strict(values).items() if name in MARKS}
    values = {name: it for name, it in strict(values).items() if name in marks or name not in MARKS}
    values |= marks
    back = restored(marks, types, None, variable.dtype)
    if strict(to_json(back)) == [own, {name: types[name] for name in own.keys() & types.keys()}]:
        return values, types, None
    places = {name: place for place, name in enumerate(variable.attrs) if name in MARKS}
    return values, types, {"shown": marks, "own": own, "places": places}


def restored(values: dict[str, Any], types: dict[str, Any], note: Any, dtype: DType) -> Attributes:
    """An array's attributes. The note does not apply if another tool has changed a mark."""
    if note and note["shown"] == {name: values[name] for name in MARKS if name in values}:
        items = [(name, it) for name, it in values.items() if name not in MARKS]
        for name, place in sorted(note["places"].items(), key=lambda it: it[1]):
            items.insert(place, (name, note["own"][name]))
        return from_json(dict(items), types)
    attrs = from_json(values, types)
    return attrs | {FILL: decode_fill(values[FILL], dtype)} if FILL in values else attrs
