"""The bounds that a user names for a dataset's variables, before any dataset is seen."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from posixpath import basename
from typing import Any, TypeVar

import numpy as np

from .._util.dtypes import Number
from ..array.header import RANGE_MODES
from .formats.bound import Bound, BoundMap
from .formats.dataset import Dataset, Variable
from .inputs import check_names
from .maps import map_of

MODES = ("abs_error", "range_error", "pointwise_error", "rmse", "psnr")
KEYWORDS = (*MODES, "thresholds", "per")
OTHERS = "*"  # as a name: every variable that is not named, and need not stay exact
FLOORED = {"abs_error", "pointwise_error"}  # the only two that go together

Value = TypeVar("Value")


@dataclass(frozen=True)
class Asked:
    """Each mapping is by name. Thresholds and `per` do not make a variable one that is named."""

    bounds: Mapping[str, Bound]
    _: KW_ONLY
    plain: Mapping[str, Bound] = field(default_factory=dict)  # by path, in place of "*"
    thresholds: Mapping[str, tuple[Number, ...]] = field(default_factory=dict)
    per: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> "Asked":
        """Each keyword is one value for all, or a mapping from names to values."""
        named: dict[str, dict[str, Any]] = {}
        for mode in MODES:
            for name, value in _by_name(mode, keywords.get(mode)).items():
                named.setdefault(name, {})[mode] = value
        thresholds, per = (_by_name(it, keywords.get(it)) for it in ("thresholds", "per"))
        return Asked(
            {name: one_bound(it, f" for {name}" * (name != OTHERS)) for name, it in named.items()},
            thresholds={name: parse_thresholds(it) for name, it in thresholds.items()},
            per={name: dims for name, it in per.items() if (dims := parse_per(it))},
        )

    @property
    def everything(self) -> list[Bound]:
        return [*self.bounds.values(), *self.plain.values()]

    @property
    def files(self) -> list[str]:
        """Those that maps have been read from."""
        return [it.map.source for it in self.everything if it.map and it.map.source]

    def thresholds_in(self, dataset: Dataset) -> dict[str, tuple[Number, ...]]:
        """For each variable: those for all, and its own."""
        own, general = by_path(dataset, self.thresholds), self.thresholds.get(OTHERS, ())
        for path in (it for it in own if dataset.variables[it].is_complex):
            raise ValueError(f"{path} is complex, so it can have no thresholds")
        return {path: (*general, *own.get(path, ())) for path in dataset.variables}

    def check_per(self, dataset: Dataset, assigned: Mapping[str, Bound]) -> None:
        """A slip would otherwise leave the whole range's bound in place."""
        for name, dims in self.per.items():
            paths = [*dataset.variables] if name == OTHERS else dataset.matching(name)
            bounds = self.everything if name == OTHERS else [assigned[it] for it in paths]
            if paths and not any(it.mode in RANGE_MODES for it in bounds):
                whose = f" for {name}" * (name != OTHERS)
                raise ValueError(f"per= works with range_error or psnr: name one{whose}")
            variables = [dataset.variables[it] for it in paths]
            for dim in dims:
                if variables and not any(axes_of(it, dim) for it in variables):
                    known = dict.fromkeys(basename(path) for it in variables for path in it.dims)
                    raise ValueError(
                        f"{'the input' if name == OTHERS else name} has no dimension {dim!r}: "
                        f"it has {', '.join(known)}"
                    )


def _by_name(keyword: str, given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        return {} if given is None else {OTHERS: given}
    for name in (it for it in given if not isinstance(it, str)):
        raise TypeError(f"{keyword} must map names to numbers, not {name!r}")
    return given


def one_bound(named: Mapping[str, Any], whose: str = "") -> Bound:
    """From the values of its modes."""
    if len(named) > 1 and named.keys() != FLOORED:
        raise ValueError(f"name at most one bound{whose}, not {' and '.join(named)}")
    value = named.get("abs_error")
    if not (isinstance(value, BoundMap | list | tuple) or getattr(value, "ndim", 0) > 0):
        return Bound.parse(**named)
    largest = float((bounds := map_of(value)).values.max(initial=0))
    return Bound.parse(**{**named, "abs_error": largest})._replace(map=bounds if largest else None)


def parse_thresholds(given: Any) -> tuple[Number, ...]:
    return Bound.parse(abs_error=1, thresholds=given).thresholds


def parse_per(given: Any) -> tuple[Any, ...]:
    """Dimensions by name, or axes by number."""
    dims: Iterable[Any] = [given] if isinstance(given, str) or not np.iterable(given) else given
    for dim in (dims := list(dims)):
        if isinstance(dim, bool) or not isinstance(dim, str | int | np.integer):
            raise TypeError(f"per must name dimensions, not {dim!r}")
    return tuple(it if isinstance(it, str) else operator.index(it) for it in dims)


def axes_of(variable: Variable, dim: str | int) -> list[int]:
    rank = len(variable.shape)
    if isinstance(dim, int):
        return [dim % rank] if -rank <= dim < rank else []
    return [axis for axis, path in enumerate(variable.dims) if dim in (path, basename(path))]


def by_path(dataset: Dataset, named: Mapping[str, Value]) -> dict[str, Value]:
    """Of the variables that are named. A path counts before a bare name."""
    names = sorted(named.keys() - {OTHERS}, key=lambda name: "/" in name)
    check_names([dataset], names)
    return {path: named[name] for name in names for path in dataset.matching(name)}
