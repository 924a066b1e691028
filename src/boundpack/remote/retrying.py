"""How long a server that fails is given to recover."""

import errno
from collections.abc import Callable, Hashable
from threading import Event
from typing import TypeVar

Result = TypeVar("Result")

RESTART_SECONDS = 120.0
FIRST_CONTACT_SECONDS = 3.0  # silence from the start more likely means a wrong address
_LONGEST_PAUSE = 4.0

_answering: set[Hashable] = set()  # the servers that this process has heard from, and not given up
_heard_of: set[Hashable] = set()  # those that another process has vouched for


class PassingError(OSError):
    """A failure that another attempt may not meet. `patience` is in seconds."""

    def __init__(self, reason: str, patience: float) -> None:
        super().__init__(errno.ETIMEDOUT, reason)
        self.patience = patience


class NoAnswerError(PassingError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the server does not answer ({reason})", RESTART_SECONDS)


def take_for_running(server: Hashable) -> None:
    if server not in _heard_of:
        _heard_of.add(server)
        _answering.add(server)


def retried(attempt: Callable[[], Result], server: Hashable, halt: Event) -> Result:
    """Repeats it after each PassingError, with growing pauses, until time is up or `halt` set."""
    import tenacity

    def is_hopeless(state: tenacity.RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, PassingError)
        silent = isinstance(error, NoAnswerError)
        patience = FIRST_CONTACT_SECONDS if silent and server not in _answering else error.patience
        if (waited := state.seconds_since_start or 0) < patience:
            return halt.is_set()
        _answering.discard(server)  # so that a thousand more files do not each wait as long
        error.strerror = f"{error.strerror}; gave up after {waited:.0f} s"
        return True

    def pause(seconds: float) -> None:
        halt.wait(seconds)

    def noted() -> Result:
        try:
            result = attempt()
        except FileNotFoundError:
            _answering.add(server)
            raise
        _answering.add(server)
        return result

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PassingError),
        wait=tenacity.wait_random_exponential(0.1, _LONGEST_PAUSE),
        stop=is_hopeless,
        sleep=pause,
        reraise=True,
    )(noted)
