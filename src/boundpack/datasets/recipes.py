"""Recipes: bounds and options as rules, which suit any number of different files."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from posixpath import basename
from typing import Any, Self

from .asked import OTHERS
from .formats.bound import BoundMap
from .formats.dataset import Dataset
from .inputs import Choice
from .plan import Request
from .recipe_file import BOUNDS, DETAILS, OPTIONS, SELECTORS, RecipeFile, Rule, bound_of

_OF_FILES = ("copy", "format", "shape", "dtype", "concat_dim", "variables", "exclude", "part_size")
_BY_DIMENSION = ("chunks", "shards")
_OF_DIMENSIONS = (*_BY_DIMENSION, "per")
_OF_VARIABLES = (*BOUNDS, *DETAILS, *OPTIONS)
_CHOOSING = ("variables", "exclude")
_MAX_REPORTED = 10


class Recipe:
    """A file is named by its path with slashes, relative to the tree that it is in."""

    def __init__(self, rules: Sequence[Rule] = (), text: RecipeFile | None = None) -> None:
        self.rules, self._text = rules, text

    @classmethod
    def load(cls, location: str | os.PathLike[str]) -> Self:
        text = RecipeFile(os.fsdecode(location))
        return cls(text.rules(), text)

    @cached_property
    def fingerprint(self) -> str:
        """Comments and spelling do not count."""
        return fingerprint([_comparable(it) for it in self.rules])

    def _for(self, file: str) -> Iterator[tuple[int, Rule]]:
        for number, rule in enumerate(self.rules):
            if any(file_matches(file, it) for it in rule.get("files", ["*"])):
                yield number, rule

    def of_file(self, file: str) -> dict[str, Any]:
        """What concerns a whole file. Each key comes from the first of its rules that has it."""
        rules = [rule for _, rule in self._for(file)]
        return {key: it for rule in reversed(rules) for key, it in rule.items() if key in _OF_FILES}

    def common_file(self, files: Sequence[str]) -> str:
        """One that stands for all the files of a join."""
        for file in files[1:]:
            if differing := dict(self._for(file)).keys() ^ dict(self._for(files[0])).keys():
                raise ValueError(
                    f"{self._place(min(differing))}: the rule takes only one of {files[0]} and "
                    f"{file}, which are to be joined"
                )
        return files[0]

    def choice(self, file: str, datasets: Iterable[Dataset] = ()) -> Choice:
        """A name that none of the `datasets` has means nothing."""
        said = self.of_file(file)
        paths = [path for it in datasets for path in _paths(it)] if said.keys() & _CHOOSING else []
        wanted, unwanted = (
            [f"/{it}" for it in dict.fromkeys(paths) if _name_matches(it, said.get(key, ()))]
            for key in _CHOOSING
        )
        if paths and "variables" in said and not wanted:
            raise ValueError(f"it has none of the recipe's variables, {said['variables']}")
        return Choice(wanted, unwanted, *map(said.get, ("concat_dim", "shape", "dtype")))

    def winners(self, dataset: Dataset, file: str) -> dict[str, int]:
        """The number of each variable's rule, if it has one."""
        rules, found = list(self._for(file)), {}
        for path, variable in dataset.variables.items():
            standard = str(variable.attrs.get("standard_name", "")).strip()
            for number, rule in rules:
                if _name_matches(path, rule.get("match", ["*"])) and (
                    "standard_name" not in rule
                    or (standard and any(fnmatchcase(standard, it) for it in rule["standard_name"]))
                ):
                    found[path] = number
                    break
        return found

    def request(self, dataset: Dataset, file: str, flags: Request | None = None) -> Request:
        """`flags` fill in what the rules leave open, and their named bounds come first."""
        flags = flags or Request({})
        flagged = {it for name in flags.bounds.keys() - {OTHERS} for it in dataset.matching(name)}
        named, plain, own, options = dict(flags.bounds), {}, {}, dict[int, Request]()
        for path, number in self.winners(dataset, file).items():
            rule = self.rules[number]
            if number not in options:
                options[number] = self._options(number, flags)
            own[path] = options[number]
            if path in flagged:
                continue
            if _names_exactly(path, rule.get("match", ())) and dataset.variables[path].numeric:
                named[f"/{path}"] = bound_of(rule)
            else:
                plain[path] = bound_of(rule)
        return replace(flags, bounds=named, plain=plain, own=own)

    def _options(self, number: int, flags: Request) -> Request:
        rule = self.rules[number]
        given = {key: it for key, it in rule.items() if key in OPTIONS}
        given |= {key: {**getattr(flags, key), **rule.get(key, {})} for key in _BY_DIMENSION}
        try:
            return replace(flags, bounds={OTHERS: bound_of(rule)}, **given)
        except ValueError as error:
            raise ValueError(f"{self._place(number)}: {error}") from None

    def uses(self, dataset: Dataset | None, file: str) -> set[str]:
        """The rules that apply, by number, and the names in them that find something."""
        rules = dict(self._for(file))
        found = {str(number) for number, rule in rules.items() if _is_only_of_files(rule)}
        if not dataset:
            return found
        for path, number in self.winners(dataset, file).items():
            dims: set[Any] = {
                it for dim in dataset.variables[path].dims for it in (dim, basename(dim))
            }
            found |= {str(number), *_finding(number, rules[number], "match", [path])}
            rank = len(dataset.variables[path].dims)
            dims |= {*range(-rank, rank)}
            for key in _OF_DIMENSIONS:
                found |= {f"{number} {key} {it}" for it in rules[number].get(key, ()) if it in dims}
        for number in [number for number, rule in rules.items() if "variables" in rule][:1]:
            found |= _finding(number, rules[number], "variables", _paths(dataset))
        return found

    def unused(self, uses: Collection[str]) -> list[str]:
        """Sentences on what has had no effect in a whole run."""
        idle: list[tuple[tuple[int | str, ...], str]] = []
        for number, rule in enumerate(self.rules):
            if str(number) not in uses:
                what = ", ".join(it for key in SELECTORS for it in rule.get(key, ()))
                idle.append(
                    ((number,), f"the rule for {what} matches nothing that no earlier one takes")
                )
                continue
            for key in (*["match"] * (not _is_only_of_files(rule)), "variables", *_OF_DIMENSIONS):
                for name in (it for it in rule.get(key, ()) if f"{number} {key} {it}" not in uses):
                    if key in _OF_DIMENSIONS:
                        text = f"none of the rule's variables has the dimension {name}"
                        idle.append(((number, key, *[name] * (key in _BY_DIMENSION)), text))
                    else:
                        text = f"{name} in {key} matches nothing that no earlier rule takes"
                        idle.append(((number, key), text))
        said = [f"{self._place(*keys)}: {text}" for keys, text in idle[:_MAX_REPORTED]]
        rest = len(idle) - len(said)
        return said + [f"so it is with {rest} more of the recipe's rules"] * bool(rest)

    def _place(self, *keys: int | str) -> str:
        assert self._text
        return self._text.place("rule", *keys)

    def effect(self, dataset: Dataset | None, file: str) -> str:
        """A fingerprint of what the rules ask of one file, whichever of them ask it."""
        asked: dict[str, Any] = {"": _comparable(self.of_file(file))}
        for path, number in self.winners(dataset, file).items() if dataset else ():
            rule = self.rules[number]
            if said := {k: it for k, it in _comparable(rule).items() if k in _OF_VARIABLES}:
                asked[path] = said, _names_exactly(path, rule.get("match", ()))
        return fingerprint(asked)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _is_only_of_files(rule: Rule) -> bool:
    """Such a rule has its effect even if it wins no variable."""
    return bool(rule.keys() & _OF_FILES) and rule.keys().isdisjoint(_OF_VARIABLES)


def _paths(dataset: Dataset) -> list[str]:
    return [*dataset.variables, *dataset.obstacles, *filter(None, dataset.groups)]


def _finding(number: int, rule: Rule, key: str, paths: Sequence[str]) -> set[str]:
    names = (it for it in rule.get(key, ()) if any(_name_matches(path, [it]) for path in paths))
    return {f"{number} {key} {it}" for it in names}


def _comparable(rule: Rule) -> dict[str, Any]:
    return {
        key: it.fingerprint if key == "model" or isinstance(it, BoundMap) else it
        for key, it in sorted(rule.items())
    }


def _spelling(path: str, pattern: str) -> str:
    """A pattern with a slash is for whole paths, and any other for names in any group."""
    if "/" not in pattern:
        return basename(path)
    return "/" + path.removeprefix("/") if pattern.startswith("/") else path


def _names_exactly(path: str, patterns: Iterable[str]) -> bool:
    return any(_spelling(path, it) == it for it in patterns)


def _name_matches(path: str, patterns: Sequence[str]) -> bool:
    globbed = (fnmatchcase(_spelling(path, it), it) for it in patterns)
    return _names_exactly(path, patterns) or any(globbed)


def file_matches(file: str, pattern: str) -> bool:
    """`*` runs across folders, `**/` may stand for none, and a last slash for all below."""
    pattern = pattern.removeprefix(".") if pattern.startswith("./") else pattern
    pattern += "*" * pattern.endswith("/")
    return _name_matches(file, [pattern, pattern.replace("**/", "")])
