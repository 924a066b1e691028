"""Reads a recipe's rules from TOML, and names the line of whatever is wrong."""

import difflib
import os
import tomllib
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np

from .._util.arguments import flag, parse_size, whole_number
from .._util.sources import is_url
from ..array.header import RANGE_MODES
from ..array.options import Options
from . import maps
from .asked import FLOORED, MODES, one_bound, parse_per, parse_thresholds
from .formats import catalogue
from .formats.bound import Bound, BoundMap
from .formats.files import open_stream
from .plan import Request

Rule = dict[str, Any]

SELECTORS = ("match", "standard_name", "files")
BOUNDS = (*MODES, "max_bytes")
DETAILS = ("thresholds", "per")  # of a bound
OPTIONS = {
    "keep",
    "rewritable",
    "effort",
    "block_shape",
    "read_shape",
    "overviews",
    "chunks",
    "shards",
    "model",
    "embed_decoder",
}
_OF_THE_RUN = ("threads", "device", "jobs", "scheduler", "force", "overwrite", "quiet")
_MAX_BYTES = 1 << 24


def _names(key: str, value: Any) -> list[str]:
    names = value if isinstance(value, list) else [value]
    if not names or not all(isinstance(it, str) and it for it in names):
        raise TypeError(f'{key} must be a name such as "TS" or a list of them, not {value!r}')
    return names


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError(f"{key} must be text in quotes, not {value!r}")
    return value


def _as_compress_takes(key: str, value: Any) -> Any:
    Options.parse(**{key: value})
    return value


def _abs_error(key: str, value: Any) -> Any:
    """A number, a list for NumPy's rules, or a table that has a list for one dimension."""
    if isinstance(value, dict) and [np.ndim(it) for it in value.values()] == [1]:
        return BoundMap(maps.map_of(*value.values()).values, tuple(value))
    if isinstance(value, list | BoundMap):
        return maps.map_of(value)
    if isinstance(value, str | dict):
        raise TypeError(
            f"{key} must be a number, a file of bounds or a table such as "
            f"{{ level = [0.1, 0.2] }}, not {value!r}"
        )
    return _as_compress_takes(key, value)


def _size(key: str, value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole_number(key, parse_size(value) if isinstance(value, str) else value)


def _lengths(key: str, value: Any) -> tuple[int, ...]:
    if not isinstance(value, list):
        raise TypeError(f"{key} must be a list of lengths such as [64, 128], not {value!r}")
    return tuple(whole_number(key, it) for it in value)


def _by_dimension(key: str, value: Any) -> dict[str, int]:
    if not isinstance(value, dict):
        raise TypeError(f"{key} must be a table such as {{ time = 100 }}, not {value!r}")
    return {name: whole_number(f"{key}.{name}", it) for name, it in value.items()}


def _cell_type(key: str, value: Any) -> np.dtype[Any]:
    try:
        return np.dtype(_text(key, value))
    except (TypeError, ValueError, SyntaxError):
        raise ValueError(
            f'{key} must be a type such as "float32" or ">i2", not {value!r}'
        ) from None


def _format(key: str, value: Any) -> str:
    if value not in (known := (*catalogue.STORES, "bpk")):
        raise ValueError(f"{key} must be one of {', '.join(known)}, not {value!r}")
    return str(value)


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys((*SELECTORS, "variables", "exclude"), _names),
    **dict.fromkeys((*MODES, "keep", "effort", "part_size"), _as_compress_takes),
    **dict.fromkeys(("rewritable", "overviews", "embed_decoder", "copy"), flag),
    **dict.fromkeys(("block_shape", "read_shape", "shape"), _lengths),
    **dict.fromkeys(("chunks", "shards"), _by_dimension),
    **dict.fromkeys(("model", "concat_dim"), _text),
    "abs_error": _abs_error,
    "thresholds": lambda _, value: parse_thresholds(value),
    "per": lambda _, value: parse_per(value),
    "max_bytes": _size,
    "dtype": _cell_type,
    "format": _format,
}


class RecipeFile:
    def __init__(self, location: str) -> None:
        self._location = location
        with open_stream(location) as file:
            data = file.read(_MAX_BYTES + 1)
        if not data.strip():
            raise ValueError(f"{location} is empty")
        if len(data) > _MAX_BYTES:
            raise ValueError(f"{location} is too large to be a recipe")
        try:
            self._lines = [it.decode() for it in data.decode("utf-8-sig").encode().splitlines()]
            self._document = tomllib.loads("\n".join(self._lines))
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise ValueError(f"{location}, line {line}: save the recipe as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            said = str(error).replace("end of document", f"line {len(self._lines)}")
            raise ValueError(f"{location} is not TOML: {said}") from None

    def rules(self) -> list[Rule]:
        for key, tables in self._document.items():
            if key != "rule":
                raise self._fault(f"{key!r} is outside any rule: begin each with [[rule]]", key)
            if not isinstance(tables, list) or not all(isinstance(it, dict) for it in tables):
                raise self._fault("begin each rule with [[rule]], in double brackets", key)
        return [self._rule(*it) for it in enumerate(self._document.get("rule", ()))]

    def _rule(self, number: int, table: dict[str, Any]) -> Rule:
        rule: Rule = {}
        for key, value in table.items():
            try:
                if key not in _PARSERS:
                    raise ValueError(_unknown(key))
                if key == "abs_error" and isinstance(value, str):
                    value = self._map(value)
                rule[key] = _PARSERS[key](key, value)
                if key == "model":
                    rule[key] = self._model(value)
                if len(bounds := [it for it in rule if it in BOUNDS]) > 1 and {*bounds} != FLOORED:
                    raise ValueError(f"a rule has at most one bound, not {' and '.join(bounds)}")
                bound_of(rule)
            except (ValueError, TypeError, OSError) as error:
                raise self._fault(str(error), "rule", number, key) from None
        if conflict := _conflict(rule):
            raise self._fault(conflict, "rule", number)
        return rule

    def _model(self, name: str) -> Any:
        """Its path counts from the recipe."""
        return Options.parse(model=os.path.join(os.path.dirname(self._location), name)).model

    def _map(self, text: str) -> BoundMap | str:
        """So does its file's. Any other text stays as it is."""
        path = text if is_url(text) else os.path.join(os.path.dirname(self._location), text)
        return maps.read_map(path) if text and maps.names_a_file(path) else text

    def _fault(self, text: str, *keys: str | int) -> ValueError:
        return ValueError(f"{self.place(*keys)}: {text}")

    def place(self, *keys: str | int) -> str:
        """tomllib keeps no positions, so this finds the shortest beginning that has the key."""

        def has_key(count: int) -> bool:
            for end in range(count, len(self._lines) + 1):
                try:
                    found: Any = tomllib.loads("\n".join(self._lines[:end]))
                    for key in keys:
                        found = found[key]
                except tomllib.TOMLDecodeError:  # within a value of several lines
                    continue
                except LookupError:
                    return False
                break
            return True

        return f"{self._location}, line {bisect_left(range(len(self._lines)), True, key=has_key)}"


def bound_of(rule: Rule) -> Bound:
    bound = one_bound({key: it for key, it in rule.items() if key in BOUNDS})
    details = {key: it for key, it in rule.items() if key in DETAILS}
    return bound._replace(**details) if bound.value else bound


def _conflict(rule: Rule) -> str | None:
    if not rule.keys() & {*SELECTORS}:
        return 'the rule needs match, standard_name or files; match = "*" takes all'
    if ("shape" in rule) != ("dtype" in rule):
        return "raw binary needs both shape and dtype"
    if "shape" in rule and "files" not in rule:
        return "shape and dtype are for raw binary, so say which with files"
    if rule.get("copy") and rule.keys() != {"copy", "files"}:
        return "copy takes files as they are, so its rule has only files beside it"
    if rule.get("rewritable") and (modes := rule.keys() & Request.NOT_REWRITABLE):
        return f"rewritable works with abs_error or range_error, not {modes.pop()}"
    if rule.get("rewritable") and (rule.get("per") or bound_of(rule).map):
        return "rewritable works with neither per nor a map of bounds"
    if rule.get("per") and not rule.keys() & RANGE_MODES.keys():
        return "per works with range_error or psnr"
    return None


def _unknown(key: str) -> str:
    if key in _OF_THE_RUN:
        return f"{key} does not change the result, so it belongs on the command line"
    near = difflib.get_close_matches(key.lower(), _PARSERS, 1)
    hint = f"did you mean {near[0]}?" if near else f"the keys are {', '.join(_PARSERS)}"
    return f"unknown key {key!r}: {hint}"
