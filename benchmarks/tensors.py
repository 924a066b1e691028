"""Measures handing a tensor to another process, decoding into one, and leaks. It needs Linux.

python benchmarks/tensors.py
"""

import multiprocessing
import os
import re
import socket
import time
from pathlib import Path
from statistics import median

import numpy as np

import boundpack as bp

_CELLS = 256 << 18  # 256 MB of float32
_CYCLES = 10_000  # after as many again, in which the allocators settle


def _kilobytes(field, path="/proc/self/status"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(path).read_text())[1])


def _answer(inbox, outbox):
    while (item := inbox.get()) is not None:
        outbox.put(float(np.asarray(item)[-1]))
        del item


def hand_over(context):
    """From `put` until the receiver has answered with the last cell."""
    inbox, outbox = context.Queue(), context.Queue()
    (child := context.Process(target=_answer, args=(inbox, outbox))).start()
    array = np.arange(_CELLS, dtype="f4")
    times = {}
    for name, item in (("array", array), ("tensor", bp.Tensor.from_array(array).copy("shared"))):
        runs = []
        for _ in range(8):
            start = time.perf_counter()
            inbox.put(item)
            assert outbox.get() == array[-1]
            runs.append(time.perf_counter() - start)
        times[name] = median(runs[1:])
    inbox.put(None)
    child.join()
    array, tensor = times.values()
    print(
        f"256 MB: pickled {array * 1e3:.0f} ms, shared {tensor * 1e3:.2f} ms, {array / tensor:.0f}x"
    )


def _growth(blob, shape, into_tensor):
    out = bp.Tensor.empty(shape, memory="shared")
    out[...] = 0
    Path("/proc/self/clear_refs").write_text("5")
    before = _kilobytes("VmRSS")
    bp.decompress(blob, out if into_tensor else None)
    return (_kilobytes("VmHWM") - before) / 1024


def decode(context):
    x = np.sin(np.sqrt(sum(it**2 for it in np.ogrid[:256, :512, :512])) / 30).astype("f4")
    for rewritable in (True, False):
        blob = bp.compress(x, abs_error=1e-3, rewritable=rewritable)
        with context.Pool(1, maxtasksperchild=1) as pool:
            fresh, given = (pool.apply(_growth, (blob, x.shape, it)) for it in (False, True))
        kind = ", ".join(bp.info(blob).parts)
        print(
            f"decoding 256 MB ({kind}): memory grows {fresh:.0f} MB, into a tensor by {given:.0f}"
        )


def _usage():
    return (
        len(os.listdir("/proc/self/fd")),
        _kilobytes("VmRSS"),
        _kilobytes("Shmem", "/proc/meminfo"),
    )


def _receive(channel):
    if isinstance(channel, socket.socket):
        return bp.Tensor.receive(channel)
    return channel.recv()


def _consume(channel, replies):
    for _ in range(2 * _CYCLES):
        with _receive(channel) as tensor:
            assert np.asarray(tensor)[-1] == 1
        replies.send(_usage())


def leaks(context):
    for name, (ours, theirs) in (("socket", socket.socketpair()), ("pipe", context.Pipe())):
        replies, reply = context.Pipe()
        (child := context.Process(target=_consume, args=(theirs, reply))).start()
        marks = []
        for cycle in range(2 * _CYCLES):
            with bp.Tensor.empty(1 << 14, memory="shared") as tensor:
                tensor[...] = 1
                tensor.send(ours) if name == "socket" else ours.send(tensor)
            other = replies.recv()
            if (cycle + 1) % _CYCLES == 0:
                time.sleep(0.1)  # for multiprocessing's own thread to close its copy
                marks.append((*_usage(), *other[:2]))
        child.join()
        fds, memory, shared, their_fds, their_memory = np.subtract(*marks[::-1])
        print(
            f"{_CYCLES:,} cycles of 64 kB over a {name}: descriptors {fds:+} and {their_fds:+}, "
            f"resident kB {memory:+} and {their_memory:+}, the machine's shared kB {shared:+}"
        )


if __name__ == "__main__":
    for check in (hand_over, decode, leaks):
        check(multiprocessing.get_context("spawn"))
