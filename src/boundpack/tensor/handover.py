"""Hands file descriptors to the process that unpickles their tickets.

multiprocessing's own way stops as soon as the sender begins to exit, which a pool's worker may do
right after its last result. Here a child first waits for its descriptors to be collected.
"""

import multiprocessing
import os
import socket
import threading
import time
from contextlib import suppress
from multiprocessing import connection, util
from typing import NamedTuple

PATIENCE = 5.0  # seconds that an exiting child waits for the next descriptor to be collected
_KEY_BYTES = 16
_AFTER_QUEUES = (
    -10
)  # an exit's priority: queues are flushed at -5, and sockets' folder goes at -100


class Ticket(NamedTuple):
    address: str
    key: bytes

    def detach(self) -> int:
        """Collects the descriptor, which is then the caller's."""
        with socket.socket(socket.AF_UNIX) as channel:
            try:
                channel.connect(self.address)
                channel.sendall(self.key)
                answer, fds, _, _ = socket.recv_fds(channel, 1, 1)
            except (FileNotFoundError, ConnectionError):
                raise OSError("the process that sent it has ended") from None
        if answer and not fds:
            raise OSError("this process has too many open files")
        if not fds:
            raise OSError("the process that sent it has ended, or has handed it over already")
        return fds[0]


class _Desk:
    def __init__(self) -> None:
        self._open()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)
        # A child process starts with no finalizers, and a queue may pickle only while they run.
        util.register_after_fork(self, _Desk._wait_at_exit)
        self._wait_at_exit()

    def _open(self) -> None:
        self._waiting: dict[bytes, int] = {}
        self._changed = threading.Condition()
        self._listener: socket.socket | None = None

    def _forget(self) -> None:
        for fd in self._waiting.values():
            os.close(fd)
        if self._listener:
            self._listener.close()
        self._open()

    def _wait_at_exit(self) -> None:
        util.Finalize(None, self._close, exitpriority=_AFTER_QUEUES)

    def _close(self) -> None:
        with self._changed:
            while self._waiting and multiprocessing.parent_process():
                if not self._changed.wait(PATIENCE):
                    break
            if self._listener:
                with suppress(FileNotFoundError):
                    os.unlink(self._listener.getsockname())

    def deposit(self, fd: int) -> Ticket:
        with self._changed:
            if not self._listener:
                self._listener = self._listen()
            self._waiting[key := os.urandom(_KEY_BYTES)] = os.dup(fd)
            return Ticket(self._listener.getsockname(), key)

    def _listen(self) -> socket.socket:
        # The address is in a folder that only this user can enter.
        address = connection.arbitrary_address("AF_UNIX")  # type: ignore[attr-defined]
        listener = socket.create_server(address, family=socket.AF_UNIX)
        listener.settimeout(None)
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()
        return listener

    def _serve(self, listener: socket.socket) -> None:
        while True:
            try:
                with listener.accept()[0] as channel:
                    channel.settimeout(PATIENCE)
                    self._hand_over(channel)
            except OSError:  # the receiver has gone, or no file can be opened just now
                time.sleep(0.01)

    def _hand_over(self, channel: socket.socket) -> None:
        key = channel.recv(_KEY_BYTES)
        with self._changed:
            if (fd := self._waiting.pop(key, None)) is not None:
                try:
                    socket.send_fds(channel, [b"\0"], [fd])
                finally:
                    os.close(fd)
                    self._changed.notify_all()


deposit = _Desk().deposit
