"""An xarray Dataset or DataTree, as a file would hold it."""

from dataclasses import replace
from functools import partial
from posixpath import join
from typing import Any

import numpy as np
import xarray

from ..array.boxes import Box
from ..array.dtypes import Array
from . import cf
from .dataset import TEXT, Dataset, Dimension, Piece, Variable, native
from .files import Files


def read(source: Any) -> Dataset:
    if isinstance(source, xarray.DataArray):
        source = source.to_dataset(name="data" if source.name is None else source.name)
    if isinstance(source, xarray.DataTree):
        paths = {"" if it is source else it.relative_to(source): it for it in source.subtree}
        nodes = {path: it.to_dataset(inherit=False) for path, it in paths.items()}
    elif isinstance(source, xarray.Dataset):
        nodes = {"": source}
    else:
        raise TypeError(f"expected an xarray Dataset, a path or paths, not {type(source).__name__}")
    dataset = Dataset()
    for group, node in nodes.items():
        _add_group(dataset, group, node)
    return dataset


def _add_group(dataset: Dataset, group: str, node: Any) -> None:
    conventions: Any = xarray.conventions
    for name in (*node.variables, *node.dims):
        if not isinstance(name, str) or not name or "/" in name:
            raise ValueError(f"a name must be text without a slash, not {name!r}")
    variables, attrs = conventions.encode_dataset_coordinates(node)
    # Only xarray knows what to do with times and objects. Numbers stay as they are in memory,
    # since their encoding may be stale.
    others = {name: it for name, it in variables.items() if it.dtype.kind not in "fiubcSUT"}
    variables |= conventions.cf_encoder(others, {})[0]
    dataset.groups[group] = dict(attrs)
    unlimited = node.encoding.get("unlimited_dims") or ()
    unlimited = [unlimited] if isinstance(unlimited, str) else unlimited
    dataset.name_axes(
        group, list(node.sizes), [Dimension(n, d in unlimited) for d, n in node.sizes.items()]
    )
    for name, it in variables.items():
        variable = _variable(name, it)
        if name in others or name in node.coords:
            variable = replace(variable, exact=True)
        dataset.add(join(group, name), variable, it.dims)


def _variable(name: str, source: Any) -> Variable:
    if source.dtype == TEXT and not all(isinstance(it, str) for it in source.values.flat):
        raise TypeError(f"{name} holds objects that are not all strings")
    dtype = TEXT if source.dtype.kind in "UT" else source.dtype
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    grain = source.encoding.get("chunksizes") or source.encoding.get("chunks")
    if source.chunks:
        grain = [max(*sizes, 1) for sizes in source.chunks]
    grain = tuple(grain) if grain and len(grain) == source.ndim else None
    variable = Variable((), source.shape, dtype, partial(_piece, source), dict(source.attrs), grain)
    if not variable.numeric:
        return variable
    if dtype.kind == "f" and not {*cf.MARKS, *cf.PACKING} & variable.attrs.keys():
        variable = _decoded_floats(variable, source.encoding)
    fills = cf.as_cells(cf.numbers(variable.attrs.get("_FillValue")), dtype)
    return replace(variable, fill=(*fills, None)[0])


def _decoded_floats(variable: Variable, encoding: dict[str, Any]) -> Variable:
    """xarray has unpacked these, and put NaN where they were missing."""
    dtype, attrs = variable.dtype, variable.attrs
    stored = np.dtype(encoding.get("dtype", dtype))
    if set(cf.PACKING) & encoding.keys():
        for name in set(cf.LIMITS) & attrs.keys():  # they are in the packed units
            attrs[f"packed_{name}"] = attrs.pop(name)
    elif stored.kind in "iu":
        variable = replace(variable, exact=True)
    elif stored.itemsize == dtype.itemsize:
        marks = {name: encoding[name] for name in cf.MARKS if encoding.get(name) is not None}
        cells = [it for mark in marks.values() for it in cf.as_cells(cf.numbers(mark), dtype)]
        if cells:
            return variable.mapped(partial(_marked, cells[0]), dtype, attrs=attrs | marks)
    if encoding.get("_FillValue", np.nan) is not None:
        attrs["_FillValue"] = dtype.type("nan")
    return variable


def _marked(mark: Any, values: Array) -> Array:
    return np.where(np.isnan(values), mark, values)


def _piece(source: Any, box: Box) -> Piece:
    return partial(_read, source[box].to_base_variable())


def _read(source: Any, files: Files) -> Array:
    """On a Dask worker, this must not ask the cluster for more workers."""
    values = native(source.compute(scheduler="synchronous").values)
    return values.astype(TEXT) if values.dtype.kind in "UT" else values


def sources(source: Any) -> list[str]:
    """The files that xarray says it has read."""
    nodes = list(source.subtree) if isinstance(source, xarray.DataTree) else [source]
    owners = [*nodes, *(it for node in nodes for it in getattr(node, "variables", {}).values())]
    return list({path for it in owners if isinstance(path := it.encoding.get("source"), str)})
