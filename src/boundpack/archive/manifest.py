"""An archive's manifest, and the journal of the records that are not yet in it.

Each worker puts a record in the journal as a file of its own, since object stores cannot append.
In memory there is only the cache of a temporary database.
"""

import hashlib
import os
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from posixpath import basename, join
from typing import Any, Self, cast

from ..errors import UnsupportedStreamError
from .records import Record, from_line, to_line
from .trees import Item, Tree

NAME = "boundpack-manifest.jsonl"
WORK = ".boundpack-work"  # a folder that exists while a run is unfinished
JOURNAL = join(WORK, "journal")
VERSION = 1

_PAGE = 200  # rows in hand
_LONGEST_LINE = 1 << 28
_LONGEST_NAME = 255  # bytes


def journal_path(path: str) -> str:
    return join(JOURNAL, hashlib.sha256(os.fsencode(path)).hexdigest()[:32])


def add_to_journal(tree: Tree, record: Record) -> None:
    tree.write(journal_path(record.item.path), record.line())


class Manifest:
    """It also holds the listing of a tree, to be set against the records."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._db = tree, sqlite3.connect("")
        self._db.executescript(
            """
            pragma journal_mode = off;
            create table records (path blob primary key, output blob, digest text, record blob);
            create index by_output on records (output);
            create index by_digest on records (digest);
            create table listing (path blob primary key, item blob);
            create table journal (path blob primary key);
            """
        )
        self.exists = tree.item(NAME) is not None
        self.unfinished = tree.item(WORK) is not None
        self.damage: str | None = None
        self.changes = 0  # since it was read or written

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def load(self) -> None:
        """Takes every record that is whole. One that is torn in the journal is just done again."""
        if self._tree.item(NAME):  # another run may have ended since this one began
            self.damage = self._read()
        self.changes = int(bool(self.damage))
        if self._tree.item(JOURNAL):
            for it in self._tree.entries(JOURNAL):
                if said := from_line(b"".join(self._tree.blocks(it.path))):
                    self.put(Record.of(said), journalled=True)

    def _read(self) -> str | None:
        running, damaged, ended = hashlib.sha256(), list[int](), False
        for number, line in enumerate(_lines(self._tree.blocks(NAME)), 1):
            if (said := from_line(line)) is None:
                damaged += [number] * (not damaged)
            elif said.get("boundpack_manifest", VERSION) != VERSION:
                raise UnsupportedStreamError(f"{self._tree.location(NAME)} needs a newer boundpack")
            elif "path" in said:
                self.put(Record.of(said))
            ended = said == {"end": running.hexdigest()}
            running.update(line)
        if damaged:
            return f"its line {damaged[0]} is damaged"
        return None if ended else "it is cut short, or has lost or gained lines"

    def save(self, draft: str) -> None:
        """Writes it to a local file."""
        running = hashlib.sha256()
        with open(draft, "xb") as file:
            for line in self._all_lines():
                running.update(line)
                file.write(line)
            file.write(to_line({"end": running.hexdigest()}))
            file.flush()
            os.fsync(file.fileno())

    def _all_lines(self) -> Iterator[bytes]:
        yield to_line({"boundpack_manifest": VERSION})
        yield from (it.line() for it in self.records())

    def clear_journal(self) -> None:
        """Of the records that it has taken in, once it is in place."""
        for (path,) in self._db.execute("select path from journal"):
            self._tree.remove(journal_path(os.fsdecode(path)))
        self._db.execute("delete from journal")
        self.changes = 0

    def put(self, record: Record, journalled: bool = False) -> None:
        path = os.fsencode(record.item.path)
        output = None if record.output is None else os.fsencode(record.output)
        row = path, output, record.output_sha256, pickle.dumps(record)
        self._db.execute("insert or replace into records values (?, ?, ?, ?)", row)
        if journalled:
            self._db.execute("insert or ignore into journal values (?)", [path])
        self.changes += 1

    def drop(self, path: str) -> None:
        self._db.execute("delete from records where path = ?", [os.fsencode(path)])
        self.changes += 1

    def get(self, path: str) -> Record | None:
        return cast(Record | None, self._one("record from records where path", os.fsencode(path)))

    def with_output(self, output: str) -> Record | None:
        return cast(
            Record | None, self._one("record from records where output", os.fsencode(output))
        )

    def with_digest(self, digest: str) -> Record | None:
        return cast(Record | None, self._one("record from records where digest", digest))

    def _one(self, query: str, key: bytes | str) -> Any:
        row = self._db.execute(f"select {query} = ? limit 1", [key]).fetchone()
        return pickle.loads(row[0]) if row else None

    def records(self, backwards: bool = False) -> Iterator[Record]:
        """By path, so a folder comes before what is in it. They may be changed meanwhile."""
        return self._paged("record", "records", backwards)

    def add_to_listing(self, items: Iterable[Item]) -> None:
        for it in items:
            row = os.fsencode(it.path), pickle.dumps(it)
            self._db.execute("insert or replace into listing values (?, ?)", row)

    def listing(self) -> Iterator[Item]:
        return self._paged("item", "listing", False)

    def listed(self, path: str) -> Item | None:
        return cast(Item | None, self._one("item from listing where path", os.fsencode(path)))

    def free_name(self, path: str, suffix: str) -> str:
        """For the output of `path`."""
        name, number = _with_suffix(path, suffix), 0
        while self.is_taken(name, path):
            name = _with_suffix(path, f".{(number := number + 1)}{suffix}")
        return name

    def is_taken(self, name: str, path: str) -> bool:
        """Whether the output of `path` cannot have this name."""
        owner = self.with_output(name)
        if name in (NAME, WORK) or (owner and owner.item.path != path):
            return True
        return not owner and name != path and bool(self.listed(name) or self.get(name))

    def _paged(self, column: str, table: str, backwards: bool) -> Iterator[Any]:
        order, beyond = ("desc", "<") if backwards else ("asc", ">")
        select, page = f"select path, {column} from {table}", f"order by path {order} limit {_PAGE}"
        rows = self._db.execute(f"{select} {page}").fetchall()
        while rows:
            yield from (pickle.loads(it) for _, it in rows)
            query = f"{select} where path {beyond} ? {page}"
            rows = self._db.execute(query, [rows[-1][0]]).fetchall()


def _with_suffix(path: str, suffix: str) -> str:
    """A name gives up its end where a disk would find it too long."""
    while suffix and len(os.fsencode(basename(path) + suffix)) > _LONGEST_NAME:
        path = path[:-1]
    return path + suffix


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        *lines, rest = (rest + block).split(b"\n")
        yield from (it + b"\n" for it in lines)
        if len(rest) > _LONGEST_LINE:
            break
    yield from [rest] * bool(rest)
