"""Folders that appear whole or not at all, where nothing can be renamed.

Files go straight to their places, beside one that marks the folder as unfinished. A Zarr store's
root metadata goes last. A store that is to be replaced stays as it is until the new one is whole in
a draft beside it. It is then copied to that draft too, so that a failed exchange can be undone.
"""

import errno
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import Literal

from .client import DRAFT_PREFIX, Client, taken
from .objects import client_for, get, is_file, put, remove, require_writable, stat, write
from .transfers import Transfers, uninterrupted
from .urls import child, name_of, parent, shown

ZARR_ROOTS = ("zarr.json", ".zgroup", ".zarray")
UNFINISHED = f"{DRAFT_PREFIX}unfinished"

_LAST = (".zmetadata", *ZARR_ROOTS)  # with any of these, some reader opens the folder
_CLAIM_SECONDS = 5.0  # between looks at whether another job has taken over

State = Literal["absent", "file", "store", "unfinished", "other"]
_Send = Callable[[Client], object]


def state_of(url: str) -> State:
    """A folder without files is absent."""
    if (entry := stat(url)) is None:
        return "absent"
    if not entry.is_folder:
        return "file"
    return marked_state(url) or ("other" if next(client_for(url).files_below(), None) else "absent")


def marked_state(url: str) -> Literal["store", "unfinished"] | None:
    """It needs no listing."""
    if any(is_file(child(url, it)) for it in ZARR_ROOTS):
        return "store"
    return "unfinished" if is_file(child(url, UNFINISHED)) else None


@contextmanager
def writing_folder(
    url: str, overwrite: bool
) -> Iterator[Callable[[str, bytes | memoryview], None]]:
    """Gives a function that takes a key and its content. A killed job's remains are replaced."""
    job = _Job(url)
    job.check(state_of(url), overwrite)
    try:
        uninterrupted(job.claim)
        state = job.recovered()
        job.check(state, overwrite)
        with job.filling(job.new if state == "store" else url, state != "absent") as add:
            # Where the store can, it refuses a key twice, so two jobs never mix their chunks.
            yield lambda key, data: add(
                key, partial(write, source=(held := bytes(data)), overwrite=False), len(held)
            )
        if state == "store":
            job.exchange()
    except BaseException:
        uninterrupted(job.undo)
        raise
    uninterrupted(job.release)


class _Job:
    """Of several jobs for one folder, the one that began last holds the claim, and may finish."""

    def __init__(self, url: str) -> None:
        require_writable(url)
        if (outer := parent(url)) is None:
            raise ValueError(f"{shown(url)} is a whole bucket or server: name a folder in it")
        name = hashlib.sha256(os.fsencode(name_of(url))).hexdigest()[:12]
        self._url, self._draft = url, child(outer, f"{DRAFT_PREFIX}{name}.partial")
        self.new, self._old = child(self._draft, "new"), child(self._draft, "old")
        self._claim, self._token = child(self._draft, "job"), os.urandom(16).hex().encode()
        self._is_exchanging = False

    def check(self, state: State, overwrite: bool) -> None:
        url = shown(self._url)
        if state == "file":
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), url)
        if state == "other":
            raise ValueError(f"{url} is a directory that holds something other than a Zarr store")
        if state == "store" and not overwrite:
            raise OSError(errno.EEXIST, taken().strerror, url)

    def claim(self) -> None:
        put(self._claim, self._token)

    def _has_claim(self) -> bool:
        with suppress(FileNotFoundError):
            return get(self._claim) == self._token
        return False

    def _require_claim(self) -> None:
        if not self._has_claim():
            raise OSError(errno.EBUSY, "another job has begun to write it", shown(self._url))

    def recovered(self) -> State:
        """The folder's state, once an exchange that was cut off has been undone."""
        state = state_of(self._url)
        if state == "absent":  # so any copy is of a store that has since been deleted
            client_for(self._old).delete(_LAST)
        elif state == "unfinished" and state_of(self._old) == "store":
            self._copy(self._old, self._url)
            return "store"
        return state

    @contextmanager
    def filling(self, url: str, clear: bool) -> Iterator[Callable[[str, _Send, int], None]]:
        halt, last, due = Event(), dict[str, _Send](), time.monotonic() + _CLAIM_SECONDS

        def add(key: str, send: _Send, nbytes: int) -> None:
            nonlocal due
            if time.monotonic() > due:
                self._require_claim()
                due = time.monotonic() + _CLAIM_SECONDS
            if key in _LAST:
                last[key] = send
            else:
                transfers.start(lambda: send(client_for(child(url, key), halt)), nbytes)

        def commit() -> None:
            self._require_claim()
            for key in sorted(last, key=_LAST.index):
                last[key](client_for(child(url, key)))
            if not self._has_claim():  # the other job may be clearing the folder
                client_for(url).delete(last)
                self._require_claim()
            client_for(url).delete([UNFINISHED])

        uninterrupted(partial(put, child(url, UNFINISHED), b"boundpack has not finished this.\n"))
        if clear:
            self._require_claim()
            _clear(url)
        with Transfers(halt) as transfers:
            yield add
        uninterrupted(commit)

    def _copy(self, source: str, target: str) -> None:
        def send(name: str, size: int, client: Client) -> None:
            client.copy_from(client_for(child(source, name)), size)

        with self.filling(target, clear=True) as add:
            for it in client_for(source).files_below():
                if it.name != UNFINISHED:
                    add(it.name, partial(send, it.name, it.size), 0)

    def exchange(self) -> None:
        self.check(state_of(self._url), overwrite=True)
        self._copy(self._url, self._old)
        self._is_exchanging = True
        self._copy(self.new, self._url)

    def undo(self) -> None:
        try:
            if self._has_claim():
                if self.recovered() == "unfinished":
                    _clear(self._url)
                    remove(self._url)
                elif is_file(child(self._url, UNFINISHED)):
                    client_for(self._url).delete([UNFINISHED])
                self.release()
        except OSError as error:
            if self._is_exchanging:  # otherwise the first error says more
                raise OSError(
                    error.errno,
                    f"{error.strerror}. The old store is kept as {shown(self._old)}, and the next "
                    "job for this output puts it back",
                    shown(self._url),
                ) from None

    def release(self) -> None:
        client_for(self._old).delete(_LAST)  # a part of it must never be put back
        remove(self._draft)


def _clear(url: str) -> None:
    """All but the mark goes, and first what makes it a store."""
    client = client_for(url)
    client.delete(_LAST)
    client.delete(it.name for it in client.files_below() if it.name != UNFINISHED)
