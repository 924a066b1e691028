"""Verifies a payload's checksums, a workgroup for each group of blocks."""

from collections.abc import Callable
from typing import NamedTuple

from ....ir import Value, minimum, select
from ....ir.kernel import Array, Kernel, KernelBuilder
from .tasks import Fault, TaskBuilder, read_record

_AT_ONCE = 4  # words for each lane, so that their loads overlap


class Group(NamedTuple):
    """A task's job is a list of these, one for each workgroup."""

    start: Value  # both in 16-bit words
    size: Value
    checksum: Value


def _mix(word: Value, place: Value) -> Value:
    word = (word.unsigned ^ place.unsigned * 0x9E3779B1) * 0x85EBCA6B
    word = (word ^ word >> 15) * 0xC2B2AE35
    return (word ^ word >> 13).signed


def checksum_kernel() -> Kernel:
    k = TaskBuilder("checksum", 128)
    start, size, checksum = read_record(Group, k.job.after(k.item * len(Group._fields)))[0]
    sum_group(k, k.stream.after(start), size, lambda it: k.report(it != checksum, Fault.CHECKSUM))
    return k.kernel()


def sum_group(k: KernelBuilder, halves: Array, size: Value, use: Callable[[Value], None]) -> None:
    """One lane gets the checksum."""
    last, total = size - 1, k.variable(0)
    with k.repeat(last // (2 * _AT_ONCE * k.lanes) + 1) as trip:
        for turn in range(_AT_ONCE):
            place = (trip * _AT_ONCE + turn) * k.lanes + k.lane
            low, high = (halves[minimum(2 * place + half, last)] for half in range(2))
            word = low | select(2 * place < last, high << 16, 0)
            total.value += select(2 * place <= last, _mix(word, place + 1), 0)
    sums = k.workgroup_array("sums", k.lanes)
    sums[k.lane] = total.value
    k.barrier()
    with k.when(k.lane == 0):
        total.value = _mix(2 * size, k.constant(0))
        with k.repeat(k.lanes) as lane:
            total.value += sums[lane]
        use(total.value)
