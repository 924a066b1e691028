"""Runs a job's tasks on threads here, or on a Dask cluster. Only a few are in hand at a time."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from .._util.dtypes import Array
from .._util.extras import needing
from .._util.workers import thread_count
from .formats.dataset import Piece
from .formats.files import Files


class Task(NamedTuple):
    """One read, and the steps that work on its values. All of it can be pickled."""

    piece: Piece
    steps: Sequence[Callable[[Array], Any]]


Runner = Callable[[Iterable[Task]], Iterator[Any]]  # gives the steps' results in order

_thread = threading.local()


def checkpoint(fraction: float) -> None:
    """As a step's `progress`, this ends the step once its runner has closed."""
    if (closed := getattr(_thread, "closed", None)) and closed.is_set():
        raise CancelledError


@contextmanager
def open_runner(files: Files, threads: int | None, scheduler: Any = None) -> Iterator[Runner]:
    count = thread_count(threads)
    with ExitStack() as stack:
        if scheduler is None:
            closed = threading.Event()
            pool = ThreadPoolExecutor(count, "boundpack", setattr, (_thread, "closed", closed))
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(closed.set)
            yield partial(_on_threads, pool, count, files)
        else:
            yield partial(_on_cluster, connect(scheduler, stack))


def _on_threads(
    pool: ThreadPoolExecutor, count: int, files: Files, tasks: Iterable[Task]
) -> Iterator[Any]:
    """The calling thread reads, while the last steps of the task before still run."""
    pending: deque[Future[Any]] = deque()
    for task in tasks:
        values = task.piece(files)
        pending += [pool.submit(step, values) for step in task.steps]
        del values
        while len(pending) > count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def connect(scheduler: Any, stack: ExitStack) -> Any:
    with needing("dask", "a cluster"):
        import distributed
    client: Any = distributed.Client
    if isinstance(scheduler, client):
        return scheduler
    if not isinstance(scheduler, str):
        raise TypeError(f"scheduler must be an address or a Client, not {scheduler!r}")
    return stack.enter_context(client(scheduler, set_as_default=False))


def _run(task: Task) -> list[Any]:
    with Files() as files:
        values = task.piece(files)
    return [step(values) for step in task.steps]


def _on_cluster(client: Any, tasks: Iterable[Task]) -> Iterator[Any]:
    """Workers only read and compute, so a task that dies with its worker is just run again."""
    from distributed import KilledWorker

    if not client.nthreads():
        warnings.warn("the cluster has no workers yet: waiting for one", stacklevel=2)
    pending: deque[Any] = deque()
    try:
        for task in tasks:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                pending.append(client.submit(partial(_run, task), pure=False))
            while len(pending) > 2 * max(sum(client.nthreads().values()), 2):
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except KilledWorker as error:
        raise OSError("workers keep dying of one task: give each thread 400 MB") from error
    except CancelledError as error:
        raise OSError(f"the cluster gave up the work: {error}") from error
    finally:
        for future in pending:
            future.release()
