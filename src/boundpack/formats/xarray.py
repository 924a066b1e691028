"""An xarray Dataset or DataTree, as a file would hold it."""

import sys
import warnings
from dataclasses import replace
from functools import partial
from posixpath import join
from typing import Any

import numpy as np
import xarray

from ..array.boxes import Box
from ..array.dtypes import Array
from . import cf
from .dataset import TEXT, Dataset, Dimension, Piece, Variable, given, native
from .files import Files

_REFERENCES = (
    *("bounds", "climatology", "grid_mapping", "cell_measures", "formula_terms", "geometry"),
    *("node_coordinates", "node_count", "part_node_count", "interior_ring"),
)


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
    for name, it in node.variables.items():
        if not isinstance(it.dtype, np.dtype):
            raise TypeError(f"no file can hold {name}, of type {it.dtype}: convert or drop it")
    variables, attrs = conventions.encode_dataset_coordinates(node)
    # Only xarray knows what to do with times and objects. Numbers stay as they are in memory,
    # since their encoding may be stale.
    others = {name: it for name, it in variables.items() if it.dtype.kind not in "fiubcSUT"}
    variables |= _encoded(others)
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


def _encoded(variables: dict[str, Any]) -> dict[str, Any]:
    """Times keep their units and type, unless those would round them."""
    encode: Any = xarray.conventions.cf_encoder
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        encoded: dict[str, Any] = encode(variables, {})[0]
        times = {name: it for name, it in encoded.items() if it.dtype.kind in "fiu"}
        decoded: Any = xarray.decode_cf(xarray.Dataset(times), decode_timedelta=True)
    if all(decoded.variables[name].equals(variables[name]) for name in times):
        return encoded
    fresh = {name: it.copy(deep=False) for name, it in variables.items()}
    for it in fresh.values():
        it.encoding = {k: v for k, v in it.encoding.items() if k in ("calendar", *_REFERENCES)}
    return dict(encode(fresh, {})[0])


def _variable(name: str, source: Any) -> Variable:
    if source.dtype == TEXT:
        strings = np.where(source.isnull().values, "", source.values)
        if not all(isinstance(it, str) for it in strings.flat):
            raise TypeError(f"{name} holds objects that are not all strings")
        source = source.to_base_variable().copy(data=strings)
    # With decode_coords="all", xarray has moved these attributes.
    moved = {key: it for key, it in source.encoding.items() if key in _REFERENCES}
    dtype = TEXT if source.dtype.kind in "UT" else source.dtype
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    grain = source.encoding.get("chunksizes") or source.encoding.get("chunks")
    if source.chunks:
        grain = [max(*sizes, 1) for sizes in source.chunks]
    grain = tuple(grain) if grain and len(grain) == source.ndim else None
    variable = Variable(
        (), source.shape, dtype, partial(_piece, source), moved | source.attrs, grain
    )
    if not variable.numeric:
        return variable
    if dtype.kind == "f" and not {*cf.MARKS, *cf.PACKING} & variable.attrs.keys():
        variable = _decoded_floats(name, variable, source.encoding)
    fills = cf.as_cells(cf.numbers(variable.attrs.get("_FillValue")), dtype)
    return replace(variable, fill=(*fills, None)[0])


def _decoded_floats(name: str, variable: Variable, encoding: dict[str, Any]) -> Variable:
    """xarray has unpacked these, and put NaN where they were missing."""
    dtype, attrs = variable.dtype, variable.attrs
    stored = np.dtype(encoding.get("dtype", dtype))
    if set(cf.PACKING) & encoding.keys():
        for key in set(cf.LIMITS) & attrs.keys():
            if cf.numbers(attrs[key]).dtype.kind != "f":  # it is in the packed units
                attrs[f"packed_{key}"] = attrs.pop(key)
    elif stored.kind in "iu":
        variable = replace(variable, exact=True)
    elif stored.itemsize == dtype.itemsize:
        marks = {name: encoding[name] for name in cf.MARKS if encoding.get(name) is not None}
        cells = [it for mark in marks.values() for it in cf.as_cells(cf.numbers(mark), dtype)]
        if cells:
            return variable.mapped(partial(_marked, name, cells), dtype, attrs=attrs | marks)
    if encoding.get("_FillValue", np.nan) is not None:
        attrs["_FillValue"] = dtype.type("nan")
    return variable


def _marked(name: str, marks: list[Any], values: Array) -> Array:
    if np.isin(values, marks).any():
        raise ValueError(
            f"{name} holds the fill value of its encoding, {marks[0]}: drop that encoding"
        )
    return np.where(np.isnan(values), marks[0], values)


def _piece(source: Any, box: Box) -> Piece:
    part = source[box].to_base_variable()
    # Only its own client can fetch what has been persisted on a cluster.
    if (
        part.chunks
        and (cluster := sys.modules.get("distributed"))
        and (held := cluster.futures_of(part.data))
    ):
        return given(native(held[0].client.compute(part.data).result()))
    return partial(_read, part)


def _read(source: Any, files: Files) -> Array:
    """On a Dask worker, this must not ask the cluster for more workers."""
    values = native(source.compute(scheduler="synchronous").values)
    return values.astype(TEXT) if values.dtype.kind in "UT" else values


def sources(source: Any) -> list[str]:
    """The files that xarray says it has read."""
    nodes = list(source.subtree) if isinstance(source, xarray.DataTree) else [source]
    owners = [*nodes, *(it for node in nodes for it in getattr(node, "variables", {}).values())]
    return list({path for it in owners if isinstance(path := it.encoding.get("source"), str)})
