"""One variable of a file, as the array that `save` and `train` take."""

import io
import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .._util.atomic import atomic_file
from .._util.boxes import Box, cut, whole
from .._util.progress import Progress
from ..array.header import RANGE_MODES
from ..array.job import part_shape
from ..array.options import MAX_KEPT, SHAPES, Options
from ..array.writer import write_stream
from ..meaning import LIMITS, MARKS, Missing, Range, outside
from . import provenance
from .asked import OTHERS, Asked
from .bounds import (
    Decision,
    assign,
    components,
    in_stored_units,
    kept_values,
    left_if_unpacked,
    prepared,
    with_thresholds,
)
from .convert import warn_of_second_loss
from .formats import catalogue, cf, channels, references
from .formats.bound import Bound
from .formats.dataset import REFERS, Dataset, Variable
from .formats.files import Files
from .formats.obstacles import listed
from .formats.rechunk import for_boxes
from .formats.stream import note_of
from .inputs import Choice, load, only_variable
from .plan import Request
from .ranges import settled
from .runners import open_runner

_WITH_MASKS = ("TIFF", "PNG")  # whose masks and alpha go into the note, to stay exact
_OPTIONS = ("keep", "rewritable", "effort", *SHAPES, "overviews", "model", "embed_decoder")


class _Cells:
    """Missing integers are masked, if `missing` is given."""

    def __init__(self, variable: Variable, files: Files, missing: Missing | None = None) -> None:
        self.shape, self.dtype = variable.shape, variable.file_dtype or variable.dtype
        self._variable, self._files, self._missing = variable, files, missing
        self._fill = missing and cf.with_one_mark(variable).attrs.get("_FillValue")

    def __getitem__(self, key: Box | slice) -> Any:
        box = key if isinstance(key, tuple) else (key,)
        if any(side.start == side.stop for side in box):
            values = np.empty([side.stop - side.start for side in box], self.dtype)
        else:
            values = self._variable.read(self._files, box).astype(self.dtype, copy=False)
        if not self._missing:
            return values
        mask = self._missing.where(values)
        return np.ma.MaskedArray(values, mask, fill_value=self._fill, shrink=False)


def _chosen(dataset: Dataset, choice: Choice) -> str:
    named = choice.variables
    name = only_variable(dataset, named) if named else channels.only_image(dataset)[0]
    if not dataset.variables[name].codable:
        dtype = dataset.variables[name].dtype
        raise ValueError(f"{name} holds {dtype}, not plain numbers: a .zarr or .h5 would hold it")
    return name


def _in_physical_units(variable: Variable, files: Files) -> tuple[Variable, Missing | None]:
    """Missing cells are NaN. If the values are integers, it says which to mask."""
    if not variable.numeric:
        return variable, None
    variable = cf.for_export(variable)
    if variable.dtype.kind == "f" or variable.meaning.packing:
        physical = replace(
            cf.unpacked(variable, blank_invalid=True),
            file_dtype=None if variable.meaning.packing else variable.file_dtype,
        )
        return physical, None
    masked = {*MARKS, *LIMITS} & variable.attrs.keys() or cf.has_missing(variable, files)
    return variable, variable.meaning.missing if masked else None


def _within_range(
    variable: Variable, valid_range: Range, bound: Bound, keywords: dict[str, Any], files: Files
) -> tuple[Bound, dict[str, Any]]:
    """For a range in physical units, which readers do not mask, and which no cell may cross."""
    keep = {*Options.parse(keep=keywords.get("keep")).keep}
    for box in variable.boxes():
        # No value leaves the range of those that are not kept.
        values = variable.read(files, box)
        keep.update(np.unique(values[outside(valid_range, values)])[: MAX_KEPT + 1].tolist())
        if len(keep) > MAX_KEPT:
            ends = [*filter(np.isfinite, valid_range), *keywords.get("thresholds", ())]
            bound = with_thresholds(bound, ends, variable)
            return bound, keywords | {"thresholds": bound.thresholds}
    return bound, keywords | {"keep": keep}


@contextmanager
def open_array(location: str, choice: Choice) -> Iterator[Any]:
    with Files() as files:
        dataset, _ = load([location], files, choice)
        dataset = channels.reunited(dataset)
        variable, missing = _in_physical_units(dataset.variables[_chosen(dataset, choice)], files)
        yield _Cells(variable, files, missing)


def _coordinates(dataset: Dataset, name: str, image: bool, held: Collection[str]) -> list[str]:
    """Of a dataset's only data variable, which go into the note. Anything else is refused."""
    variables, coordinates = dataset.variables, set[str]()
    if not image:
        coordinates = {path for path, it in variables.items() if it.numeric and it.shape}
        coordinates |= {*references.referred_to(dataset, name)}
        for path in list(coordinates & variables.keys()):  # their bounds, for one
            coordinates |= {*references.referred_to(dataset, path)}
        coordinates -= {*references.data_variables(dataset)}
        coordinates -= {*np.ravel(variables[name].attrs.get(REFERS, ())).tolist()}
        # The note holds numbers, and no groups.
        coordinates &= {k for k, it in variables.items() if it.numeric and "/" not in k + name}
    rest = [path for path in variables if path not in held and path not in coordinates]
    rest += [
        f"the attributes of {path}" for path, attrs in dataset.groups.items() if path and attrs
    ]
    if rest:
        raise ValueError(
            f"this output holds one array, so {listed(rest)} would be left out: end OUT in .zarr "
            f"or .nc to keep all, or choose {name} with --variable"
        )
    return [path for path in variables if path not in held]


def _bound_of(dataset: Dataset, name: str, request: Request, limited: bool) -> Bound:
    """A plain bound applies to all but labels. `limited` says that the size has a limit."""
    variable = dataset.variables[name]
    named = {k: it for k, it in request.bounds.items() if k != OTHERS}
    plain = request.plain.get(name, request.bounds.get(OTHERS, Bound()))
    limited |= plain.mode == "max_bytes"
    if (plain.value or limited) and not any(name in dataset.matching(it) for it in named):
        if not (variable.exact or {"flag_values", "flag_masks"} & variable.attrs.keys()):
            named[f"/{name}"] = plain
        elif limited:
            raise ValueError(
                f"{name} holds labels or flags, which max_bytes= may change: leave it out, or "
                f"name a bound for {name}"
            )
        else:
            message = f"{name} holds labels or flags, so it stays exact unless the bound names it"
            warnings.warn(message, stacklevel=2)
    if variable.dtype.kind in "mM":  # a stream takes a bound on their counts
        dataset = replace(dataset, variables=dataset.variables | {name: components(variable)[0]})
    asked = Asked(named, thresholds=request.thresholds, per=request.per)
    return assign(dataset, asked, complex_too=True)[name].bound


def _for_readers(
    original: Variable, stored: Variable, bound: Bound, keep: Any, files: Files
) -> Bound:
    """In stored units, and with room for the rounding of those who unpack."""
    packing = original.meaning.packing
    if not packing or (not stored.meaning.packing and packing.coarsest == packing.dtype):
        return bound
    with open_runner(files, 1) as run:
        bound = settled({"": stored}, {"": Decision(bound)}, keep, False, run, Progress())[""].bound
    if not stored.meaning.packing:
        bound = left_if_unpacked(original, bound)
    return in_stored_units(stored, bound)


def _for_channels(variable: Variable, bound: Bound, keep: Any, files: Files) -> Bound:
    """One that holds for these channels, whatever the others of the same array are like."""
    if bound.map or bound.per:
        raise ValueError("this output has one bound for all of a band: end OUT in .zarr or .nc")
    if bound.mode in RANGE_MODES:
        with open_runner(files, 1) as run:
            asked = {"": variable}, {"": Decision(bound)}
            bound = settled(*asked, keep, False, run, Progress())[""].bound
    return bound._replace(mode="abs_error") if bound.mode == "rmse" else bound


def _strictest(bounds: list[Bound]) -> Bound:
    if len({it.mode for it in bounds if it.value}) > 1:
        raise ValueError("this output has one kind of bound for all bands: end OUT in .zarr or .nc")
    thresholds = tuple(sorted({value for it in bounds for value in it.thresholds}))
    floor = min(it.floor for it in bounds)
    return min(bounds, key=lambda it: it.value)._replace(floor=floor, thresholds=thresholds)


def _lossless(variable: Variable, like: Options, files: Files) -> bytes:
    options, stream = Options.parse(threads=like.threads), io.BytesIO()
    write_stream(_Cells(_for_parts(variable, options, files), files), options, stream)
    return stream.getvalue()


def _for_parts(variable: Variable, options: Options, files: Files) -> Variable:
    if 0 in variable.shape:
        return variable
    part = part_shape(variable.shape, variable.dtype, options.part_size)
    return for_boxes(variable, cut(whole(variable.shape), part), files)


def save_variable(
    dataset: Dataset,
    kind: str,
    choice: Choice,
    target: str,
    overwrite: bool,
    request: Request,
    keywords: dict[str, Any],
    files: Files,
) -> tuple[str, Variable]:
    """Returns the variable's name, and what was stored of it. `keywords` are more of `save`'s."""
    dataset = provenance.carried(dataset)
    name, image = _chosen(dataset, choice), kind in catalogue.IMAGES
    if (own := request.for_variable(name)).chunks or own.shards:
        raise ValueError("chunks= and shards= are for a dataset: end OUT in .zarr or .nc")
    keywords = keywords | {it: getattr(own, it) for it in _OPTIONS} | {"device": request.device}
    names = channels.siblings(dataset, name)
    carried = channels.belonging(dataset, name) if kind in _WITH_MASKS else []
    if not choice.variables:
        carried = [*carried, *_coordinates(dataset, name, image, {*names, *carried})]
    limited, missing = keywords.get("max_bytes") is not None, None
    held, asked = {path: dataset.variables[path] for path in (*names, *carried)}, []
    for path in (it for it in names if it not in carried):
        original, bound = held[path], _bound_of(dataset, path, request, limited)
        sides = (*bound.thresholds, *request.thresholds_in(dataset)[path])
        if bound.mode == "max_bytes":
            keywords["max_bytes"], bound, limited = int(bound.value), Bound(), True
        warn_of_second_loss(dataset, {path: bound})
        if image:  # these go back to their own format, so their cells stay as stored
            held[path] = prepared(original, bound, bool(keywords.get("rewritable")))
        else:
            held[path], missing = _in_physical_units(original, files)
        if limited:  # which is no bound of the variable's, yet must keep to its thresholds
            stored = held[path].meaning.stored_thresholds(sides)
            keywords["thresholds"] = (*keywords.get("thresholds", ()), *stored)
        if len(names) > 1:
            bound = _for_channels(original, bound, keywords.get("keep"), files)
        asked.append(_for_readers(original, held[path], bound, keywords.get("keep"), files))
    bound, variable = _strictest(asked), channels.merged([held[it] for it in names])
    exact = [it for it in carried if it not in names or bound.value or limited]
    if image or missing:
        kept = (it for path in names for it in kept_values(held[path], keywords.get("keep")))
        keywords = keywords | {"keep": tuple(dict.fromkeys(kept))}
    elif variable.dtype.kind == "f" and (valid_range := variable.meaning.valid_range):
        bound, keywords = _within_range(variable, valid_range, bound, keywords, files)
    options = Options.parse(**keywords | bound.as_keywords())
    if kind not in ("npy", "raw"):
        streams = {path: _lossless(held[path], options, files) for path in exact}
        options = replace(options, note=note_of(replace(dataset, variables=held), name, streams))
    with atomic_file(target, overwrite=overwrite) as file:
        files.scratch_folder = os.path.dirname(file.name)
        write_stream(_Cells(_for_parts(variable, options, files), files, missing), options, file)
    return name, variable
