"""Maps a grid's points to bit patterns, in integers alone."""

from typing import NamedTuple

from ....ir import Value, bit_length, clamp, maximum, minimum, select
from ....ir.long import Long
from .tasks import TaskBuilder


class _Float(NamedTuple):
    nmant: int
    nexp: int
    minexp: int


_SHORT_FLOATS = {
    ("f", 2): _Float(10, 5, -14),
    ("b", 2): _Float(7, 8, -126),
    ("f", 4): _Float(23, 8, -126),
}


class GridKind(NamedTuple):
    """All that a kernel must know of a grid before it is compiled."""

    letter: str  # NumPy's kind: f, i or u; or b for bfloat16
    size: int
    linear: bool
    low_word: bool
    substitutes: bool
    modest: bool  # as most are: numbers of 31 bits, that are all normal as a short float

    @property
    def is_float(self) -> bool:
        return self.letter in "fb"

    @property
    def words(self) -> int:
        return 1 + self.low_word + (self.is_float and not self.linear)

    @property
    def key_bits(self) -> int:
        """Values are clamped as keys: unsigned numbers that sort as the values do."""
        return 64 if self.linear and not self.is_float else 8 * self.size

    @property
    def key_flips(self) -> tuple[int, int]:
        """What turns a pattern into its key, without and with the sign bit."""
        sign = 0 if self.letter == "u" and not self.linear else 1 << self.key_bits - 1
        return sign, 2 * sign - 1 if self.is_float else sign


class GridRecord(NamedTuple):
    """Numbers of 64 bits are two fields, the low word first. The substitutes follow likewise."""

    origin: Value
    origin_high: Value
    step: Value
    step_high: Value
    last: Value
    last_high: Value
    lowest_key: Value
    lowest_key_high: Value
    highest_key: Value
    highest_key_high: Value
    low_bits: Value
    exponent: Value
    substitutes: Value


def _narrowed(number: Long, bits: int) -> Long:
    return number if bits == 64 else Long.of(number.low & (1 << bits) - 1)


def _short_float(size: Long, exponent: Value, facts: _Float) -> Long:
    """The magnitude of size * 2^exponent; infinity if that overflows."""
    length, mantissa, infinite = size.bit_length(), facts.nmant, (1 << facts.nexp) - 1
    # 31 bits, the last of which also stands for all that were cut off.
    aligned = size << 63 - length
    top = aligned.high | (aligned.low != 0).unsigned
    octave = length + exponent - 1 - facts.minexp  # 0 for the lowest normal numbers
    shift = 30 - mantissa + maximum(-octave, 0)
    rounded = top + ((1 << shift - 1) - 1).unsigned + (top >> shift & 1) >> shift
    magnitude = (clamp(octave, 0, infinite - 1) << mantissa).unsigned + rounded
    return Long.of(
        select((length == 0) | (shift > 31), 0, minimum(magnitude, infinite << mantissa))
    )


def _modest_float(size: Value, exponent: Value, facts: _Float) -> Long:
    length = bit_length(size)
    top, shift = size << 31 - length, 30 - facts.nmant
    rounded = top + ((1 << shift - 1) - 1) + (top >> shift & 1) >> shift
    octave = (length + exponent - 1 - facts.minexp).unsigned
    return Long.of(select(size == 0, 0, octave * (1 << facts.nmant) + rounded))


def _double(size: Long, exponent: Value) -> Long:
    """The format's limits make this exact."""
    length = size.bit_length()
    octave = length + exponent + 1021
    magnitude = (size << 53 - length + minimum(octave, 0)) + Long(
        size.constant(0).low, (maximum(octave, 0) << 20).unsigned
    )
    return size.where(length == 0, magnitude)


def float_magnitude(size: Long, exponent: Value, kind: GridKind) -> Long:
    """The pattern of size * 2^exponent, for a size of at most 53 bits."""
    facts = _SHORT_FLOATS.get((kind.letter, kind.size))
    return _short_float(size, exponent, facts) if facts else _double(size, exponent)


def _integer(size: Long, exponent: Value) -> Long:
    """size * 2^exponent, rounded; anything past 2^53 will do for what is larger than that."""
    one, shift = size.constant(1), clamp(-exponent, 1, 55)
    odd = Long.of((size >> shift).low & 1)
    rounded = size + (one << shift - 1) - one + odd >> shift
    return rounded.where(exponent < 0, size << clamp(exponent, 0, 60 - size.bit_length()))


class GridMap:
    def __init__(self, k: TaskBuilder, kind: GridKind, address: Value) -> None:
        self._k, self._kind = k, kind
        words = k.plan.after(address)
        self._record = GridRecord(*(words[place] for place in range(len(GridRecord._fields))))
        self._substitutes = words.after(len(GridRecord._fields))

    def point(self, words: list[Value]) -> Long:
        record = self._record
        if not self._kind.low_word:
            return Long.of(clamp(words[0], 0, record.last))
        point = (Long.of(words[0]) << record.low_bits) + Long.of(words[1])
        return point.at_most(Long.of(record.last, record.last_high))

    def pattern(self, words: list[Value]) -> Long:
        kind, record = self._kind, self._record
        step = Long.of(record.step, record.step_high)
        number = Long.of(record.origin, record.origin_high) + self.point(words) * step
        key = self._linear_key(number) if kind.linear else self._pattern_key(number, words[-1])
        lowest = _narrowed(Long.of(record.lowest_key, record.lowest_key_high), kind.key_bits)
        highest = _narrowed(Long.of(record.highest_key, record.highest_key_high), kind.key_bits)
        key = key.at_least(lowest).at_most(highest)
        positive, negative = map(key.constant, kind.key_flips)
        pattern = _narrowed(key ^ positive.where(self._top_bit(key), negative), 8 * kind.size)
        return self._substitute(pattern) if kind.substitutes else pattern

    def _top_bit(self, number: Long) -> Value:
        bits = self._kind.key_bits
        return (number.high if bits == 64 else number.low) >> (bits - 1) % 32 != 0

    def _linear_key(self, number: Long) -> Long:
        kind, exponent = self._kind, self._record.exponent
        below_zero = (number.low if kind.modest else number.high).signed < 0
        size = (-number).where(below_zero, number)
        positive, negative = map(number.constant, kind.key_flips)
        if not kind.is_float:
            size = _integer(size, exponent)
            return (-size).where(below_zero, size) ^ positive
        if kind.modest:
            magnitude = _modest_float(size.low, exponent, _SHORT_FLOATS[kind.letter, kind.size])
        else:
            magnitude = float_magnitude(size, exponent, kind)
        return magnitude ^ (negative ^ positive).where(below_zero, positive)

    def _pattern_key(self, number: Long, sign_word: Value) -> Long:
        kind = self._kind
        pattern = _narrowed(number, kind.key_bits)
        positive, negative = map(number.constant, kind.key_flips)
        if kind.is_float:
            pattern = (pattern ^ positive).where((sign_word & 1) == 1, pattern)
        return pattern ^ negative.where(self._top_bit(pattern), positive)

    def _substitute(self, pattern: Long) -> Long:
        k, bits = self._k, 8 * self._kind.size
        low, high = k.variable(pattern.low), k.variable(pattern.high)
        with k.repeat(self._record.substitutes) as pair:
            words = self._substitutes.after(4 * pair)
            old, new = (_narrowed(Long.of(words[at], words[at + 1]), bits) for at in (0, 2))
            now = _narrowed(Long(low.value, high.value), bits)
            replaced = new.where(now.equals(old), now)
            low.value, high.value = replaced.low, replaced.high
        return Long(low.value, high.value)
