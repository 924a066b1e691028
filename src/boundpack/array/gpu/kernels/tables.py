"""Builds a layer's rANS tables from its changes: a workgroup for each row, a lane per symbol.

Built, they would outweigh a small stream many times over, so they exist only while it decodes.
"""

from typing import NamedTuple

from .... import _native
from ....ir import Value, clamp, maximum, minimum, select
from ....ir.kernel import Array, Kernel
from ....ir.long import Long
from .constants import (
    AMPLITUDE_BITS,
    CONTEXTS,
    DIRECT,
    ENTRIES,
    ESCAPE,
    FRACTION_LEVELS,
    SHIFTED_LEVEL,
    SYMBOLS,
)
from .tasks import TaskBuilder, read_record

IDLE_ROW: int = _native.TABLE_ROWS - 1  # its one symbol has every slot
SLOT_BITS = 15

# A context's row has a word for each token, then the commonest one's `Entry` and `Slots` in a word,
# and then a byte for each entry. In two steps, the rows that a band uses stay in the first cache.
_ZERO_TOKEN, _COMMONEST, _FIRST_ENTRY = ESCAPE, SYMBOLS, SYMBOLS + 1
_ENTRY_WORDS = -(-ENTRIES // 4)
_ROW_WORDS: int = _native.TABLE_ROW_WORDS
assert _ROW_WORDS == _FIRST_ENTRY + _ENTRY_WORDS


class TablesJob(NamedTuple):
    """The counts, the resolutions and the changes follow."""

    target: Value
    resolutions: Value  # how many there are


def _entry_of(k: TaskBuilder, slot: Value) -> Value:
    return k.logarithm(slot + 32, 5) - 5 * 32


def _start(entry: Value) -> Value:
    return ((32 | entry & 31) << (entry >> 5)) - 32


class Entry(NamedTuple):
    """A token and whether bits follow it, in a signed byte."""

    byte: Value

    @property
    def token(self) -> Value:
        return self.byte >> 1

    @property
    def has_bits(self) -> Value:
        return self.byte & 1 != 0


class Slots(NamedTuple):
    """A symbol's count of slots less 2^15, and its first slot. Zero leaves a state as it is."""

    word: Value

    def taken_from(self, state: Value) -> Value:
        fewer, first = (self.word >> 16).unsigned, (self.word & 0xFFFF).unsigned
        return state - first + fewer * (state >> SLOT_BITS)


def row_of(level: Value, fraction: Value) -> Value:
    """Only the contexts that can occur have one."""
    high = minimum(level, SHIFTED_LEVEL | level & 1) + 3 * FRACTION_LEVELS
    return select(level < FRACTION_LEVELS, 4 * level + fraction, high)


class Tables:
    def __init__(self, k: TaskBuilder, address: Value) -> None:
        self._k, self._words = k, k.scratch.after(address)

    def entry(self, row: Value, state: Value) -> Entry:
        entry = _entry_of(self._k, state.signed & (1 << SLOT_BITS) - 1)
        return Entry(self._words.after(_FIRST_ENTRY).signed_byte(entry + 4 * _ROW_WORDS * row))

    def slots(self, row: Value, entry: Entry) -> Slots:
        return Slots(self._words[_ROW_WORDS * row + entry.token + _ZERO_TOKEN])

    def commonest(self, row: Value) -> tuple[Entry, Value]:
        """With its first slot. It has all the slots from there on."""
        word = self._words[_ROW_WORDS * row + _COMMONEST]
        return Entry(word >> 16), word & 0xFFFF


def _weight(k: TaskBuilder, job: TablesJob, counts: Array, context: Value) -> Value:
    earlier, changed = k.variable(0), k.variable(0)
    with k.repeat(context) as other:
        earlier.value += counts[other]
        changed.value += (counts[other] > 0).signed
    built_in = k.table(_native.built_in_amplitudes())
    amplitude = k.variable(select(k.lane < SYMBOLS, built_in(context * SYMBOLS + k.lane), 0))
    with k.when(k.lane < counts[context]):
        unit = (1 << AMPLITUDE_BITS) >> counts[CONTEXTS + changed.value]
        change = counts[CONTEXTS + job.resolutions + earlier.value + k.lane]
        amplitude.value = clamp(amplitude.value + change * unit, 0, 2 << AMPLITUDE_BITS)
    return amplitude.value * amplitude.value


def _nearest_entry(k: TaskBuilder, so_far: Value, total: Value) -> Value:
    scaled = Long.of(so_far << SLOT_BITS, so_far >> 32 - SLOT_BITS) + Long.of(total >> 1)
    divisor, slot = Long.of(maximum(total, 1)), k.constant(0)
    for bit in reversed(range(SLOT_BITS + 1)):
        tried = slot | 1 << bit
        slot = select(scaled < Long.of(tried) * divisor, slot, tried)
    return _entry_of(k, slot + (1 << (_entry_of(k, slot) >> 5) >> 1))


def _share_out(k: TaskBuilder, context: Value, weight: Value, row: Array) -> None:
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
        end = _nearest_entry(k, so_far.value.unsigned, total.value.unsigned)
        ends[rank.value] = end - rank.value
    k.barrier()

    entries = k.workgroup_array("entries", ENTRIES)
    with k.when(present):
        lead, most = k.variable(1), ENTRIES - count.value
        with k.repeat(rank.value) as other:
            lead.value = maximum(lead.value, ends[other])
        first = minimum(lead.value, most) + rank.value - 1
        last = rank.value == count.value - 1
        end = minimum(maximum(lead.value, ends[rank.value]), most) + rank.value
        slots = select(last, 1 << SLOT_BITS, _start(end)) - _start(first)
        token = select((symbol & 1) == 1, symbol + 1 >> 1, -(symbol >> 1))
        has_bits = abs(token) > select(context < 4 * SHIFTED_LEVEL, DIRECT, 0)
        entry = 2 * token + has_bits.signed
        row[_ZERO_TOKEN + token] = slots - (1 << SLOT_BITS) << 16 | _start(first)
        with k.when(last):
            row[_COMMONEST] = entry << 16 | _start(first)
        with k.repeat(select(last, ENTRIES, end) - first) as place:
            entries[first + place] = entry & 255
    k.barrier()

    with k.spread(_ENTRY_WORDS) as place:
        four = [entries[minimum(4 * place + byte, ENTRIES - 1)] << 8 * byte for byte in range(4)]
        row[_FIRST_ENTRY + place] = four[0] | four[1] | four[2] | four[3]


def tables_kernel() -> Kernel:
    k = TaskBuilder("build_tables", 64)
    job, counts = read_record(TablesJob, k.job)
    row = k.scratch.after(job.target + k.item * _ROW_WORDS)
    with k.when(k.item == IDLE_ROW), k.spread(_ROW_WORDS) as place:
        row[place] = 0
    with k.otherwise():
        context = select(k.item < 4 * FRACTION_LEVELS, k.item, 4 * (k.item - 3 * FRACTION_LEVELS))
        _share_out(k, context, _weight(k, job, counts, context), row)
    return k.kernel()
