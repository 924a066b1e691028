"""Runs ecCodes in a child process.

GRIB has no checksums, and on a damaged message the library may print, abort or spin.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from ..._util.extras import needing

# The processor time after which the child ends: far more than any sound message takes.
_SECONDS, _BYTES_A_SECOND = 30, 100_000


class Undecodable(ValueError):
    """ecCodes has refused a message, or died of it."""


class _Child:
    """It ends when its input does, so it needs no killing if this process dies."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for us
        )
        try:
            if failure := self._reply():
                with needing("grib", "this format"):
                    raise failure
        except BaseException as error:
            self.close()
            if isinstance(error, EOFError):
                raise ImportError(
                    "ecCodes does not start: try `python -m eccodes selfcheck`"
                ) from None
            raise

    def _reply(self) -> Any:
        assert self._process.stdout
        return pickle.load(self._process.stdout)

    def ask(self, *request: Any) -> Any:
        """None if it has died."""
        assert self._process.stdin
        reply = None
        try:
            with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
                reply = self._reply()
        finally:
            if reply is None:
                self.close()
        return reply

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)


# Starting one takes longer than reading a small file, so they are kept. A fork needs its own.
_idle: dict[int, list[_Child]] = {}


@atexit.register
def _close_idle() -> None:
    for child in _idle.pop(os.getpid(), []):
        child.close()


def call(function: str, message: bytes) -> Any:
    """One of those in `grib_eccodes`."""
    idle, child = _idle.setdefault(os.getpid(), []), None
    with suppress(IndexError):
        child = idle.pop()
    # A child that has served before may have died of an earlier message.
    if not child or (reply := child.ask(function, message)) is None:
        reply = (child := _Child()).ask(function, message)
    if reply is None:
        raise Undecodable("ecCodes crashes or hangs on it")
    idle.append(child)
    if isinstance(reply, Exception):
        raise reply
    return reply


@contextmanager
def _ending_after(seconds: float) -> Iterator[None]:
    """Neither timer needs the GIL. Windows has none for processor time, so it takes the clock's."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    else:
        faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _serve() -> None:
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # the library prints on both

        def send(reply: Any) -> None:
            pickle.dump(reply, replies, protocol=5)
            replies.flush()

        try:
            library = import_module(".grib_eccodes", __package__)
        except ImportError as error:
            return send(error)
        send(None)
        refusal = import_module(".grib_process", __package__).Undecodable  # not that of __main__
        while True:
            try:
                function, message = pickle.load(sys.stdin.buffer)
            except EOFError:
                return
            try:
                with _ending_after(_SECONDS + len(message) / _BYTES_A_SECOND):
                    reply = getattr(library, function)(message)
            except Exception as error:
                reply = refusal(f"ecCodes cannot decode it ({str(error) or type(error).__name__})")
            send(reply)


if __name__ == "__main__":
    _serve()
