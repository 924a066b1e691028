"""Takes stock of GRIB files: what each field is, and when and where it holds."""

import hashlib
import re
import zlib
from collections import ChainMap, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from math import prod
from typing import Any, BinaryIO, NamedTuple

from . import references
from .grib_messages import Heading, Place, Stray, message_of, read_span, scan
from .grib_process import Undecodable, call

Keys = dict[str, Any]

HEADING, TRAILER = "bytesBefore", "bytesAfter"  # keys of our own, for text between messages

_SYMBOLS = re.compile(r"((m|Pa|K|kg|s|%)(-?\d)? ?)+")
_NONE = 255  # in a code table
_EPOCH = datetime(1970, 1, 1)
_CLOCK = ("year", "month", "day", "hour", "minute", "second")
_END_OF_INTERVAL = tuple(f"{it}OfEndOfOverallTimeInterval" for it in _CLOCK)
_CENTURY = ("yearOfCentury", "centuryOfReferenceTimeOfData")
_LEAD = ("forecastTime", "indicatorOfUnitForForecastTime", "indicatorOfUnitOfTimeRange")
_SECONDS = {0: 60, 1: 3600, 2: 86400, 10: 10800, 11: 21600, 12: 43200, 13: 1, 14: 900, 15: 1800}
# Messages that differ in one of these belong to different variables.
_IDENTITY = (
    *("paramId", "typeOfLevel", "stepType", "pv"),
    *("discipline", "parameterCategory", "parameterNumber", "indicatorOfParameter"),
    *("indicatorOfTypeOfLevel", "typeOfFirstFixedSurface", "typeOfSecondFixedSurface"),
    "typeOfStatisticalProcessing",
)
_LEVEL_UNITS = {  # of edition 1, for which ecCodes has none
    **dict.fromkeys(("isobaricInhPa", "pressureFromGroundLayer"), "hPa"),
    **dict.fromkeys(("heightAboveGround", "heightAboveSea", "depthBelowSea"), "m"),
    **dict.fromkeys(("depthBelowLand", "depthBelowLandLayer"), "cm"),
    "isobaricInPa": "Pa",
    "theta": "K",
    "hybrid": "1",
}


class Position(NamedTuple):
    """None where the message does not say, or says what no calendar has."""

    number: int | None  # of an ensemble's member
    time: int | None  # seconds since 1970
    step: int | None  # seconds, to the end of any interval
    level: tuple[float, ...] | None  # both surfaces of a layer


class Source(NamedTuple):
    """Enough to read a field again."""

    name: str  # of the file, as the user knows it
    path: str
    place: Place
    checksum: int


class Field(NamedTuple):
    source: Source
    position: Position
    keys: ChainMap[str, Any]  # but for the grid's, and those that the position stands for


@dataclass
class Kind:
    """The fields of one parameter on one type of level and one grid."""

    about: Keys  # what ecCodes derives from the first
    grid: bytes
    fields: list[Field] = field(default_factory=list)


@dataclass
class Grid:
    keys: Keys
    sample: Source
    nbytes: int = 0  # of all its messages


class Stock:
    def __init__(self) -> None:
        self.kinds: dict[object, Kind] = {}
        self.grids: dict[bytes, Grid] = {}
        self.strays = defaultdict[str, list[tuple[str, Stray]]](list)  # by kind, with the file
        self._shared: dict[object, Keys] = {}  # each field keeps only what differs from these

    def add_file(self, name: str, path: str, file: BinaryIO) -> None:
        heading, last = None, None
        for it in scan(file):
            if isinstance(it, Heading):
                heading = it.text
                continue
            if isinstance(it, Place):
                message = message_of(file, it)
                source = Source(name, path, it, zlib.crc32(message))
                try:
                    last, heading = self._add_field(source, message, file, heading), None
                    continue
                except Undecodable as error:
                    it = Stray("damaged_messages", it.offset, str(error))
            self.strays[it.kind].append((name, it))
        if heading and last:
            last.keys[TRAILER] = heading

    def _add_field(
        self, source: Source, message: bytes, file: BinaryIO, heading: str | None
    ) -> Field:
        keys, derived, count = call("describe", message)
        digest = hashlib.sha256(read_span(file, source.place.grid)).digest()
        grid = self.grids.get(digest) or Grid(call("describe_grid", message), source)
        if count != (points := _points(grid.keys)) or not count:
            raise Undecodable(f"it has {count:,} values for a grid of {points:,} points")
        self.grids[digest], grid.nbytes = grid, grid.nbytes + len(message)
        time = _take_time(keys, derived)
        step, level = _take_step(keys, derived, time), _take_level(keys, derived)
        if "number" in derived and keys.get("perturbationNumber") == derived["number"]:
            del keys["perturbationNumber"]
        position = Position(derived.get("number"), time, step, level)
        keys |= {HEADING: heading} if heading else {}
        # The number of an unknown parameter means what its centre's table says.
        table = not keys.get("paramId") and (keys.get("centre"), keys.get("table2Version"))
        form = tuple(it is None for it in position), len(level or ())
        identity = *map(keys.get, _IDENTITY), table, digest, form
        if not (kind := self.kinds.get(identity)):
            about = call("describe_parameter", message)
            about["level_units"] = _level_units(keys, about)
            kind = self.kinds[identity] = Kind(about, digest)
        shared = self._shared.setdefault((identity, *keys), keys)
        own = {name: it for name, it in keys.items() if it != shared[name]}
        kind.fields.append(Field(source, position, ChainMap(own, shared)))
        return kind.fields[-1]


def sides(grid: Keys) -> tuple[int, int] | None:
    """Rows and columns, if it has such."""
    rows, columns = (grid.get(one, grid.get(other)) for one, other in (("Nj", "Ny"), ("Ni", "Nx")))
    return (
        (rows, columns) if rows and columns and "pl" not in grid and not is_spectral(grid) else None
    )


def is_spectral(grid: Keys) -> bool:
    return references.is_spectral(grid.get("gridType"))


def _points(grid: Keys) -> int:
    return prod(sides(grid) or [grid.get("numberOfPoints", 0)])


def read_again(source: Source, file: BinaryIO) -> bytes:
    if zlib.crc32(message := message_of(file, source.place)) != source.checksum:
        raise ValueError("it has changed since it was opened")
    return message


def _drop(keys: Keys, *names: str) -> None:
    for name in names:
        keys.pop(name, None)


def _seconds(clock: Mapping[str, Any], names: tuple[str, ...]) -> int | None:
    try:
        year, month, day, hour, minute = (clock[it] for it in names[:5])
        moment = datetime(year, month, day, hour, minute, clock.get(names[5], 0))
    except (KeyError, TypeError, ValueError):
        return None
    return (moment - _EPOCH) // timedelta(seconds=1)


def _take_time(keys: Keys, derived: Keys) -> int | None:
    """Like the next two, it removes the keys that its result stands for."""
    if keys.get("yearOfCentury") == _NONE:  # a climatology
        return None
    if (time := _seconds(derived | keys, _CLOCK)) is not None:
        _drop(keys, *_CLOCK, *_CENTURY)
    return time


def _take_step(keys: Keys, derived: Keys, time: int | None) -> int | None:
    end = _seconds(keys, _END_OF_INTERVAL)
    units = [keys.get(it) for it in (*_LEAD[1:], "indicatorOfUnitForTimeRange", "unitOfTimeRange")]
    if {3, 4, 5, 6, 7}.intersection(units):  # months and longer, which have no fixed length
        return None if end is None or time is None else end - time
    if "endStep" not in derived or derived.get("stepUnits") not in _SECONDS:
        return None
    step: int = derived["endStep"] * _SECONDS[derived["stepUnits"]]
    if time is not None and end == time + step:
        _drop(keys, *_END_OF_INTERVAL, *_LEAD)
    elif keys.get("stepType") == "instant" and keys.get("timeRangeIndicator", 0) in (0, 1, 10):
        _drop(keys, *_LEAD, "P1", "P2", "unitOfTimeRange")
    if keys.get("indicatorOfUnitForTimeIncrement") == _NONE and keys.get("timeIncrement") == 0:
        _drop(keys, "indicatorOfUnitForTimeIncrement", "timeIncrement")
    return step


def _take_level(keys: Keys, derived: Keys) -> tuple[float, ...] | None:
    kind = str(keys.get("typeOfLevel"))
    if keys["edition"] == 1:
        layer = "level" not in keys and "topLevel" in keys and "bottomLevel" in keys
        names = ("topLevel", "bottomLevel") if layer else ("level",)
        level = tuple(float(keys.pop(it)) for it in names if isinstance(keys.get(it), int))
    else:
        layer = keys.get("typeOfSecondFixedSurface") == keys.get("typeOfFirstFixedSurface")
        first = _take_surface(keys, "First")
        second = _take_surface(keys, "Second") if layer and first is not None else None
        if keys.get("typeOfSecondFixedSurface") == _NONE:
            _drop(
                keys,
                *(f"{it}OfSecondFixedSurface" for it in ("type", "scaleFactor", "scaledValue")),
            )
        unit = 100 if kind == "isobaricInhPa" else 1
        level = tuple(float(it / unit) for it in (first, second) if it is not None)
    return level or None


def _take_surface(keys: Keys, which: str) -> Fraction | None:
    """ecCodes rounds its `level` to a whole number."""
    names = f"scaledValueOf{which}FixedSurface", f"scaleFactorOf{which}FixedSurface"
    if not all(isinstance(keys.get(it), int) for it in names):
        return None
    value, digits = map(keys.pop, names)
    value = value if value < 1 << 31 else (1 << 31) - value  # the top bit is a sign
    return Fraction(value) / Fraction(10) ** int(digits)


def _level_units(keys: Keys, about: Keys) -> str | None:
    kind, units = str(keys.get("typeOfLevel")), about.get("unitsOfFirstFixedSurface")
    if keys["edition"] == 1 or kind in ("isobaricInhPa", "hybrid"):
        return _LEVEL_UNITS.get(kind)
    # ecCodes takes them from a table's text, which may as well be "sigma value".
    return str(units) if _SYMBOLS.fullmatch(str(units)) else None
