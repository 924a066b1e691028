"""Describes a file for the page, as `Served` of js/viewer/model.ts."""

from collections.abc import Iterator, Sequence
from functools import partial
from posixpath import basename

import numpy as np

from .._util.boxes import Shape
from .._util.dtypes import Array
from ..array import api
from ..datasets.formats import catalogue, channels, references, stream
from ..datasets.formats.dataset import Dataset, Variable, given
from ..datasets.formats.loss import loss_of
from ..datasets.inputs import Choice, load, only_variable
from ..datasets.labels import dimension_of, units_of
from ..datasets.planes import Plane, planes
from ..image import api as images
from .arrays import Arrays, Json

FILE_URL, MODEL_URL = "file", "models/{}"


class Describer:
    def __init__(self, location: str, arrays: Arrays) -> None:
        self._location, self._arrays, self._files = location, arrays, arrays.files

    def stream(self, originals: Sequence[str], choice: Choice, models: int) -> Json:
        """The page reads the rest from the stream itself."""
        file: Json = {"url": FILE_URL, "models": _model_urls(models), "coordinates": []}
        if originals:
            dataset = self._original(originals, choice)
            noted = stream.original_name(self._location, self._files)
            name = only_variable(
                dataset, choice.variables or [f"/{noted}"] * (noted in dataset.variables)
            )
            shape = self._files.open(api.open, self._location).shape
            original = dataset.variables[name]
            if original.shape != shape:  # a stream may hold an image's colours with its alpha
                original = channels.merged(
                    [dataset.variables[it] for it in channels.siblings(dataset, name)]
                )
            file["original"] = self._original_grid(original, shape)
            file["coordinates"] = [*self._coordinates(dataset, original, planes(dataset)[name])]
        elif self._files.open(api.open, self._location).fill_value is None:
            # For dates in any calendar. A masked stream would be decoded to find its mark.
            dataset = stream.read(self._location, self._files)
            name, own = next(iter(dataset.variables.items()))
            file["coordinates"] = [*self._coordinates(dataset, own, planes(dataset)[name])]
        return {"file": file}

    def picture(self, original: Array | None, alpha: Array | None = None) -> Json:
        file: Json = {"url": FILE_URL, "models": [], "coordinates": []}
        if original is not None:
            found = images.info(self._location)
            if (alpha is None) == bool(found.alpha_nbytes):
                raise ValueError("only one of the picture and the original has alpha")
            pixels = np.broadcast_to(original, (*original.shape[:2], 3))
            pixels = pixels if alpha is None else np.dstack([pixels, alpha])
            variable = Variable((), pixels.shape, pixels.dtype, lambda box: given(pixels[box]))
            shape = found.height, found.width, pixels.shape[2]
            file["original"] = self._original_grid(variable, shape)
        return {"file": file}

    def dataset(self, originals: Sequence[str], choice: Choice, models: int) -> Json:
        dataset, _ = catalogue.read(self._location, self._files)
        data, seen = references.data_variables(dataset), planes(dataset)
        shown = {
            k: it for k, it in dataset.variables.items() if it.codable and it.shape and it.nbytes
        }
        pairs = _pairs(data, shown, self._original(originals, choice)) if originals else {}
        wanted = {path for it in choice.variables for path in dataset.matching(it)}

        def rank(name: str) -> tuple[int, ...]:
            return name in wanted, name in pairs, name in data, bool(loss_of(shown[name]))

        variables = []
        for name in sorted(shown, key=rank, reverse=True):
            described = self._variable(dataset, name, seen[name])
            described["grid"]["models"] = _model_urls(models)
            if name in pairs:
                described["original"] = self._original_grid(pairs[name], shown[name].shape, name)
            variables.append(described)
        return {"variables": variables}

    def _original(self, originals: Sequence[str], choice: Choice) -> Dataset:
        return channels.reunited(load(originals, self._files, choice, self._location)[0])

    def _original_grid(self, original: Variable, shape: Shape, name: str = "it") -> Json:
        if original.shape != shape:
            raise ValueError(f"{name} has shape {shape}, but the original has {original.shape}")
        return self._arrays.grid(original, coded=False)

    def _variable(self, dataset: Dataset, name: str, plane: Plane) -> Json:
        variable = dataset.variables[name]
        title = variable.attrs.get("long_name", variable.attrs.get("standard_name", ""))
        mode, bound = (loss := loss_of(variable)).bound
        return {
            "name": name,
            "title": "magnitude" if variable.is_complex else str(title),
            "units": _count_of_time(variable) or units_of(variable),
            "dims": list(map(partial(dimension_of, variable), range(len(variable.shape)))),
            "plane": plane.axes,
            "rises": "fits_hdu" in variable.attrs,
            "coordinates": [*self._coordinates(dataset, variable, plane)],
            "grid": self._arrays.grid(variable),
            "bound": str(loss.rounded)
            if loss or variable.stored
            else "not compressed by boundpack",
        } | ({"limit": bound} if mode == "abs_error" and np.isfinite(bound) else {})

    def _coordinates(self, dataset: Dataset, variable: Variable, plane: Plane) -> Iterator[Json]:
        for path in plane.coordinates:
            it = dataset.variables[path]
            described: Json = {
                "name": basename(path),
                "units": units_of(it),
                "positive": str(it.attrs.get("positive", "")),
                "axes": list(map(variable.dims.index, it.dims)),
            }
            if it.numeric:
                described["grid"] = self._arrays.grid(it, coded=False)
            if references.is_time(it) or not it.numeric:
                described["labels"] = f"{self._arrays.url}labels/{self._arrays.offer(it)}"
            yield described


def _count_of_time(variable: Variable) -> str | None:
    if variable.dtype.kind not in "mM":
        return None
    unit, count = np.datetime_data(variable.dtype)
    return f"{count if count > 1 else ''}{unit}{' since 1970-01-01' * (variable.dtype.kind == 'M')}"


def _model_urls(count: int) -> list[str]:
    return list(map(MODEL_URL.format, range(count)))


def _pairs(data: list[str], shown: dict[str, Variable], original: Dataset) -> dict[str, Variable]:
    """By name, or else the one array of each."""
    pairs = {name: it for name, it in original.variables.items() if name in shown and it.codable}
    if len(data) == 1 and data[0] not in pairs and len(theirs := references.choices(original)) == 1:
        pairs[data[0]] = original.variables[theirs[0]]
    if not pairs.keys() & (data or shown):
        raise ValueError("the original has none of its variables")
    return pairs
