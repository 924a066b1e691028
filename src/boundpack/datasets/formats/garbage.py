"""Keeps Python's collector of cycles off the threads that a reader may be waiting for.

h5py holds one lock for as long as it reads, and needs the same to free any of its objects. While it
waits for a remote file, a collection on the thread that fetches the bytes would so wait for ever.
Python can only turn collections off for all threads, so readers then take turns to start them.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# As for `gc.set_threshold`. A full collection takes time in proportion to all that lives.
_THRESHOLDS = 1000, 10, 100

_lock = threading.RLock()  # a collection may close a file
_holders = 0  # of a collector that had been running


@contextmanager
def collected_by_readers() -> Iterator[None]:
    global _holders
    with _lock:
        _holders += (holding := bool(_holders) or gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _lock:
            _holders -= holding
            if holding and not _holders:
                gc.enable()


def collect_if_due() -> None:
    """For a reader's own thread, which either has h5py's lock or can wait for it."""
    if _holders:
        young, middle, old = (n > most for n, most in zip(gc.get_count(), _THRESHOLDS))
        if young:
            gc.collect(2 if old else int(middle))
