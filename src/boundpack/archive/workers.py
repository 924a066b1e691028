"""Runs a job for each file in other processes, here or on a Dask cluster.

A library may crash on a damaged file, so a job whose process dies fails alone. The standard pools
would fail all jobs then, and run the caller's main script again in each process.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, Protocol

from .._util.progress import Progress
from .._util.workers import thread_count
from ..datasets.runners import connect
from .trees import Tree

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

Job = Callable[[Progress], Any]  # it can be pickled
Report = Callable[[Any, float], None]  # takes a job, and its fraction done


@dataclass(frozen=True)
class Crash:
    """Stands for the result of a job whose process has died."""

    cause: str


class Pool(Protocol):
    @property
    def free(self) -> bool: ...

    def submit(self, job: Job) -> None: ...

    def finished(self) -> tuple[Any, Any]:
        """Waits for a job and its result."""


def run_all(pool: Pool, jobs: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    """Only the jobs in hand are in memory."""
    running = 0
    for job in jobs:
        while not pool.free:
            running -= 1
            yield pool.finished()
        pool.submit(job)
        running += 1
    for _ in range(running):
        yield pool.finished()


def share_cores(jobs: int | None, threads: int | None, files: int) -> tuple[int, int]:
    """The number of processes, and of threads in each."""
    cores = thread_count(None)
    jobs = max(min(jobs or max(cores // (threads or 1), 1), files), 1)
    return jobs, thread_count(threads or max(cores // jobs, 1))


@contextmanager
def open_pool(
    trees: list[Tree], jobs: int, scheduler: Any, scratch: str | None, report: Report
) -> Iterator[Pool]:
    with ExitStack() as stack:
        if scheduler is not None:
            pool: Any = _Cluster(connect(scheduler, stack))
        elif any(it.root.startswith("memory://") for it in trees):
            pool = _Here(report)  # no other process could see those files
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory(None, "boundpack-", scratch))
            pool = _Processes(jobs, folder, report)
        stack.callback(pool.close)
        yield pool


class _Here:
    def __init__(self, report: Report) -> None:
        self._jobs, self._report = list[Job](), report
        self.submit, self.close = self._jobs.append, self._jobs.clear

    @property
    def free(self) -> bool:
        return not self._jobs

    def finished(self) -> tuple[Any, Any]:
        return (job := self._jobs.pop()), job(Progress(partial(self._report, job)))


class _Cluster:
    def __init__(self, client: Any) -> None:
        from distributed import as_completed

        self._client, self._jobs = client, dict[Any, Job]()
        self._done, self._most = as_completed(loop=client.loop), 0
        if not client.nthreads():
            warnings.warn("the cluster has no workers yet: waiting for one", stacklevel=2)

    @property
    def free(self) -> bool:
        if len(self._jobs) >= self._most:  # workers come and go
            self._most = max(2 * max(sum(self._client.nthreads().values()), 1), len(self._jobs))
        return len(self._jobs) < self._most

    def submit(self, job: Job) -> None:
        future = self._client.submit(partial(job, Progress()), pure=False)
        self._jobs[future] = job
        self._done.add(future)

    def finished(self) -> tuple[Any, Any]:
        from distributed import KilledWorker

        job = self._jobs.pop(future := next(self._done))
        if future.cancelled():
            raise OSError("the cluster gave up the work")
        try:
            return job, future.result()
        except KilledWorker:
            return job, Crash("each worker that tried it has died")

    def close(self) -> None:
        with suppress(OSError):
            self._client.cancel(list(self._jobs))


class _Processes:
    def __init__(self, count: int, scratch: str, report: Report) -> None:
        self._count, self._scratch, self._report = count, scratch, report
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: dict[subprocess.Popen[bytes], Job] = {}
        self._messages = queue.SimpleQueue[tuple[subprocess.Popen[bytes], str, Any]]()

    @property
    def free(self) -> bool:
        return len(self._busy) < self._count

    def submit(self, job: Job) -> None:
        self._busy[process := self._idle.pop() if self._idle else self._start()] = job
        _send(process.stdin, job)

    def _start(self) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-c", _START, *sys.path]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        fsspec = sys.modules.get("fsspec")
        _send(process.stdin, (self._scratch, fsspec and fsspec.config.conf))
        threading.Thread(target=self._listen, args=[process], daemon=True).start()
        return process

    def _listen(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        with process.stdout, suppress(EOFError, pickle.UnpicklingError):
            while True:
                kind, value = pickle.load(process.stdout)
                self._messages.put((process, kind, value))
        self._messages.put((process, "ended", None))

    def finished(self) -> tuple[Any, Any]:
        while True:
            process, kind, value = self._messages.get()
            if kind == "progress":
                self._report(self._busy[process], value)
            elif kind == "result":
                self._idle.append(process)
                return self._busy.pop(process), value
            elif process in self._idle:
                self._idle.remove(process)
                _end(process)
            else:
                status = process.wait()
                _end(process)
                cause = signal.strsignal(-status) if status < 0 else f"status {status}"
                return self._busy.pop(process), Crash(f"its process has died ({cause})")

    def close(self) -> None:
        for process in (*self._idle, *self._busy):
            _end(process)


def _end(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    process.kill()
    process.wait()
    with suppress(OSError):
        process.stdin.close()


def _send(pipe: IO[bytes] | None, value: Any) -> None:
    assert pipe
    with suppress(BrokenPipeError):  # whoever reads from the other side learns of its end
        pipe.write(pickle.dumps(value))
        pipe.flush()


def serve() -> None:
    """A worker's life. It ends at once when its parent does, however that died."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    jobs, replies = queue.SimpleQueue[bytes](), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries print

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:  # a job that is cut short raises more than EOFError
            os._exit(1)

    tempfile.tempdir, storage_options = pickle.load(sys.stdin.buffer)
    if storage_options:
        import fsspec

        fsspec.config.conf.update(storage_options)
    threading.Thread(target=listen, daemon=True).start()
    while True:
        job: Any = jobs.get()
        progress = Progress(lambda fraction: _send(replies, ("progress", fraction)))
        _send(replies, ("result", job(progress)))
