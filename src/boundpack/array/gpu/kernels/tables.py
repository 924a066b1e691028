"""Builds a layer's rANS tables from its changes: a workgroup for each context, a lane per symbol.

Built, they would outweigh a small stream many times over, so they exist only while it decodes.
"""

from functools import cache
from typing import Generic, NamedTuple

from .... import _native
from ....ir import Value, bit_length, clamp, maximum, minimum, select
from ....ir.kernel import Array, Kernel
from ....ir.long import Long
from .constants import AMPLITUDE_BITS, CONTEXTS, DIRECT, ENTRIES, SHIFTED_LEVEL, SYMBOLS
from .tasks import Field, TaskBuilder, read_record

IDLE_CONTEXT = CONTEXTS  # its entries are zero
TABLE_GROUPS = CONTEXTS + 1
TABLE_WORDS = TABLE_GROUPS * ENTRIES
SLOT_BITS = 15


class TablesJob(NamedTuple, Generic[Field]):
    """The counts, the resolutions and the changes follow."""

    target: Field
    resolutions: Field  # how many there are


def entry_of(slot: Value) -> Value:
    octave = bit_length(slot + 32) - 6
    return 32 * octave + (slot + 32 >> octave) - 32


def _start(entry: Value) -> Value:
    return ((32 | entry & 31) << (entry >> 5)) - 32


class Entry(NamedTuple):
    """What a table says of a slot's symbol, in one word. A word of zero leaves a state as it is."""

    word: Value

    @classmethod
    def of(cls, token: Value, has_bits: Value, first: Value, slots: Value) -> "Entry":
        """`first` is the symbol's first entry, which goes in as an octave and a place in that."""
        fields = token << 26 | has_bits.signed << 25 | (1 << SLOT_BITS) - slots << 10
        return cls(fields | (first & 31) << 5 | first >> 5)

    @property
    def token(self) -> Value:
        return self.word >> 26

    @property
    def has_bits(self) -> Value:
        return self.word & 1 << 25 != 0

    @property
    def other_slots(self) -> Value:
        return ((self.word * (1 << 7)).unsigned >> 32 - SLOT_BITS).signed

    @property
    def first_slot(self) -> Value:
        return ((self.word >> 5 & 31 | 32) << self.word) - 32


def _weight(k: TaskBuilder, job: TablesJob[Value], counts: Array) -> Value:
    earlier, changed = k.variable(0), k.variable(0)
    with k.repeat(k.item) as context:
        earlier.value += counts[context]
        changed.value += (counts[context] > 0).signed
    built_in = k.table(_native.built_in_amplitudes())
    amplitude = k.variable(select(k.lane < SYMBOLS, built_in(k.item * SYMBOLS + k.lane), 0))
    with k.when(k.lane < counts[k.item]):
        unit = (1 << AMPLITUDE_BITS) >> counts[CONTEXTS + changed.value]
        change = counts[CONTEXTS + job.resolutions + earlier.value + k.lane]
        amplitude.value = clamp(amplitude.value + change * unit, 0, 2 << AMPLITUDE_BITS)
    return amplitude.value * amplitude.value


def _nearest_entry(so_far: Value, total: Value) -> Value:
    scaled = Long.of(so_far << SLOT_BITS, so_far >> 32 - SLOT_BITS) + Long.of(total >> 1)
    divisor, slot = Long.of(maximum(total, 1)), so_far.builder.constant(0)
    for bit in reversed(range(SLOT_BITS + 1)):
        tried = slot | 1 << bit
        slot = select(scaled < Long.of(tried) * divisor, slot, tried)
    return entry_of(slot + (1 << (entry_of(slot) >> 5) >> 1))


def _share_out(k: TaskBuilder, weight: Value, entries: Array) -> None:
    symbol = k.lane
    weights, present_weights, ends = (
        k.workgroup_array(name, k.lanes) for name in ("weights", "present_weights", "ends")
    )
    weights[symbol] = weight
    k.barrier()
    everything = k.variable(0)
    with k.repeat(SYMBOLS) as other:
        everything.value += weights[other]
    needed = (symbol == 0) | (symbol >= SYMBOLS - 2)
    present = (needed | (weight.unsigned > everything.value.unsigned >> 16)) & (symbol < SYMBOLS)
    present_weights[symbol] = select(present, weight, -1)
    k.barrier()

    count, rank, total, so_far = k.variable(0), k.variable(0), k.variable(0), k.variable(weight)
    with k.repeat(SYMBOLS) as other:
        its = present_weights[other]
        earlier = (its >= 0) & ((its < weight) | (its == weight) & (other > symbol))
        count.value += (its >= 0).signed
        total.value += maximum(its, 0)
        rank.value += earlier.signed
        so_far.value += select(earlier, its, 0)
    # Less its rank, a symbol's end is the largest so far, which needs no turn for each symbol.
    with k.when(present):
        ends[rank.value] = _nearest_entry(so_far.value.unsigned, total.value.unsigned) - rank.value
    k.barrier()

    with k.when(present):
        lead, most = k.variable(1), ENTRIES - count.value
        with k.repeat(rank.value) as other:
            lead.value = maximum(lead.value, ends[other])
        first = minimum(lead.value, most) + rank.value - 1
        last = rank.value == count.value - 1
        end = minimum(maximum(lead.value, ends[rank.value]), most) + rank.value
        slots = select(last, 1 << SLOT_BITS, _start(end)) - _start(first)
        token = select((symbol & 1) == 1, symbol + 1 >> 1, -(symbol >> 1))
        has_bits = abs(token) > select(k.item < 4 * SHIFTED_LEVEL, DIRECT, 0)
        entry = Entry.of(token, has_bits, first, slots).word
        with k.repeat(select(last, ENTRIES, end) - first) as place:
            entries[first + place] = entry


@cache
def tables_kernel() -> Kernel:
    k = TaskBuilder("build_tables", 64)
    job, counts = read_record(TablesJob, k.job)
    entries = k.scratch.after(job.target + k.item * ENTRIES)
    with k.when(k.item == IDLE_CONTEXT), k.spread(ENTRIES) as place:
        entries[place] = 0
    with k.otherwise():
        _share_out(k, _weight(k, job, counts), entries)
    return k.kernel()
