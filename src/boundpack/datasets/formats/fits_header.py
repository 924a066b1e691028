"""A FITS header as text. Cards are edited one by one, so all others stay as they were written."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import prod
from typing import Any, Self

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

BLOCK, CARD = 2880, 80

_LAYOUT = re.compile(r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|GROUPS|EXTEND|END")
_COLUMNS = re.compile(r"TFIELDS|THEAP|(T(FORM|TYPE|BCOL|SCAL|ZERO|NULL|DIM|UNIT)|P[A-Z]{4})\d+")
_WORLD = re.compile(
    r"(C(RVAL|RPIX|DELT|ROTA|TYPE|UNIT|[PQ]DIS)\d+|(CD|PC|PV|PS)\d+_\d+|D[PQ]\d+|PC\d{6})[A-Z]?"
    r"|(WCSAXES|WCSNAME|LONPOLE|LATPOLE|RADESYS|EQUINOX|RESTFRQ|RESTWAV|SPECSYS)[A-Z]?"
    r"|RADECSYS|EPOCH|[AB]P?_(ORDER|\d+_\d+)|D2IM\w+"
)


@contextmanager
def leniently() -> Iterator[None]:
    """Old headers break many small rules, and are copied as they are."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        yield


def _keyword(card: str) -> str:
    return card[:8].partition("=")[0].strip().upper()


class Header:
    def __init__(self, text: str) -> None:
        """From one line for each card."""
        self._cards = re.split(r"\n(?!CONTINUE)", text)

    @classmethod
    def of(cls, records: str) -> Self:
        """From cards of full width, as in a file."""
        lines = (records[at : at + CARD] for at in range(0, len(records), CARD))
        return cls("\n".join(re.sub("[\0\n]", " ", it).rstrip(" ") for it in lines).rstrip("\n"))

    def __str__(self) -> str:
        return "\n".join(self._cards)

    def __bytes__(self) -> bytes:
        records = "".join(line.ljust(CARD) for line in str(self).split("\n"))
        return records.ljust(-(-len(records) // BLOCK) * BLOCK).encode("latin-1")

    @cached_property
    def _parsed(self) -> Any:
        with leniently():
            return fits.Header.fromstring(bytes(self).decode("latin-1"))

    def get(self, keyword: str, default: Any = None) -> Any:
        try:
            with leniently():
                value = self._parsed.get(keyword)
        except fits.VerifyError:  # a card that no reader can parse
            return default
        return default if value is None else value

    def __contains__(self, keyword: str) -> bool:
        return keyword in map(_keyword, self._cards)

    def keywords(self, pattern: str) -> list[str]:
        return [it for it in map(_keyword, self._cards) if re.fullmatch(pattern, it)]

    def set(self, keyword: str, value: Any, after: str | None = None) -> None:
        """A new card comes last, unless it is to come `after` another."""
        keywords = list(map(_keyword, self._cards))
        with leniently():
            comment = "" if self.get(keyword) is None else self._parsed.comments[keyword]
            comment = re.sub(r"[^ -~]", "?", comment)
            card = str(fits.Card(keyword, value, comment).image)
        if isinstance(value, float):  # astropy would cut it to 20 characters
            card = f"{keyword:8}= {repr(value).upper():>20}" + f" / {comment}" * bool(comment)
        if keyword in keywords:
            self._cards[keywords.index(keyword)] = card[:CARD].rstrip()
        else:
            at = keywords.index(after) + 1 if after else len(keywords) - 1
            self._cards.insert(at, card[:CARD].rstrip())
        vars(self).pop("_parsed", None)

    def add(self, card: str) -> None:
        """Last, even if its keyword is there already."""
        self._cards.insert(len(self._cards) - 1, card)
        vars(self).pop("_parsed", None)

    def remove(self, pattern: str) -> None:
        self._cards = [it for it in self._cards if not re.fullmatch(pattern, _keyword(it))]
        vars(self).pop("_parsed", None)

    def remove_starting(self, start: str) -> None:
        self._cards = [it for it in self._cards if not it.startswith(start)]
        vars(self).pop("_parsed", None)

    def rename(self, pattern: str, rename: Callable[[str], str]) -> None:
        self._cards = [
            rename(keyword).ljust(8) + it[8:]
            if re.fullmatch(pattern, keyword := _keyword(it))
            else it
            for it in self._cards
        ]
        vars(self).pop("_parsed", None)

    @property
    def kind(self) -> str:
        """Such as IMAGE, GROUPS or BINTABLE."""
        if "XTENSION" in self:
            return str(self.get("XTENSION")).strip()
        return "GROUPS" if self.get("GROUPS") is True and self.shape[-1:] == (0,) else "IMAGE"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.get(f"NAXIS{axis}", 0) for axis in range(self.get("NAXIS", 0), 0, -1))

    def reshape(self, shape: Sequence[int]) -> None:
        self.remove(r"NAXIS\d+|DATAMIN|DATAMAX")
        self.set("NAXIS", len(shape))
        for axis, length in enumerate(reversed(shape), 1):
            self.set(f"NAXIS{axis}", length, after=f"NAXIS{axis - 1 or ''}")

    @property
    def data_size(self) -> int:
        """In bytes, without the padding."""
        if not self.shape:
            return 0
        cells = prod(self.shape[:-1] if self.kind == "GROUPS" else self.shape)
        groups, more = self.get("GCOUNT", 1), self.get("PCOUNT", 0)
        return int(abs(self.get("BITPIX")) // 8 * groups * (more + cells))

    def make_extension(self) -> None:
        """Of a primary image."""
        self.remove("SIMPLE|EXTEND|BLOCKED|[PG]COUNT")
        self._cards.insert(0, "XTENSION= 'IMAGE   '")
        self.set("PCOUNT", 0, after=f"NAXIS{len(self.shape) or ''}")
        self.set("GCOUNT", 1, after="PCOUNT")

    def _matching(self, pattern: re.Pattern[str]) -> list[Any]:
        return [(it, self.get(it)) for it in self.keywords(pattern.pattern)]

    def keep_shared(self, other: "Header") -> None:
        """Keeps what is true of both units. Part of a coordinate system would mislead."""
        identities = [
            (it.kind, it.get("EXTNAME"), it.get("EXTVER"), it._matching(_COLUMNS))
            for it in (self, other)
        ]
        if identities[0] != identities[1]:
            raise ValueError("their FITS units differ in kind, name or columns")
        if self._matching(_WORLD) != other._matching(_WORLD):
            self.remove(_WORLD.pattern)
        theirs = {*other._cards}

        def stays(card: str) -> bool:
            keyword = _keyword(card)
            if card in theirs or _LAYOUT.fullmatch(keyword):
                return True
            value = self.get(keyword) if card[8:10] == "= " else None  # the comment may differ
            return value is not None and value == other.get(keyword)

        self._cards = list(filter(stays, self._cards))
        vars(self).pop("_parsed", None)
