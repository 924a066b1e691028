"""Works out start + term * step with the roundings of IEEE arithmetic, in integers alone."""

from typing import NamedTuple

from ....ir import Value, clamp, maximum, minimum, select
from ....ir.long import Long
from .grid import GridKind, float_magnitude
from .tasks import TaskBuilder, read_record, unravel

_TOP = 61  # bits of a size before a sum, which leaves room for its carry and eight to round by


class Formula(NamedTuple):
    """All that a kernel must know of a progression before it is compiled."""

    divides: bool
    single: bool


class _Record(NamedTuple):
    """For floats, the start and step are sizes of 53 bits, each with an exponent and a sign."""

    start: Value
    start_high: Value
    step: Value
    step_high: Value
    start_exponent: Value
    step_exponent: Value
    start_sign: Value
    step_sign: Value
    first: Value  # with what the box's corner adds
    batch_slope: Value
    z_slope: Value
    y_slope: Value
    x_slope: Value
    depth: Value  # of the box
    height: Value
    width: Value


def _shifted_down(size: Long, count: Value) -> Long:
    """Its last bit also stands for all that were cut off."""
    kept = size >> count
    return Long(kept.low | (~(kept << count).equals(size)).unsigned, kept.high)


def _rounded(size: Long, exponent: Value, bits: int) -> tuple[Long, Value]:
    """To so many bits, ties to even, and then with _TOP bits. It must have under 64."""
    cut, one = maximum(size.bit_length() - bits, 0), size.constant(1)
    odd = Long.of((size >> cut).low & 1)
    size = (size + (one << maximum(cut - 1, 0)) - one + odd >> cut).where(cut > 0, size)
    room = _TOP - size.bit_length()
    return size << room, exponent + cut - room


def _product(term: Value, step: Long) -> tuple[Long, Value]:
    """Of at most 62 bits, and by how many it has been shifted down."""
    low = Long.of(term) * Long.of(step.low)
    upper = Long.of(term) * Long.of(step.high) + Long.of(low.high)
    cut = maximum(upper.bit_length() - 30, 0)
    lower = _shifted_down(Long.of(low.low), cut)
    return (upper << 32 - cut) + lower, cut


def _quotient(k: TaskBuilder, term: Value, step: Long) -> tuple[Long, Value]:
    """Likewise, by long division."""
    rounds, lift = 58, 53 - Long.of(term).bit_length()
    start = Long.of(term) << lift
    words = [k.variable(it) for it in (start.low, start.high, start.low & 0, start.low & 0)]
    with k.repeat(rounds):
        rest, quotient = (Long(words[n].value, words[n + 1].value) for n in (0, 2))
        fits = ~(rest < step)
        rest = (rest - step).where(fits, rest)
        rest, quotient = rest + rest, quotient + quotient + Long.of(fits)
        for word, value in zip(words, (rest.low, rest.high, quotient.low, quotient.high)):
            word.value = value
    inexact = (words[0].value | words[1].value) != 0
    return Long(words[2].value | inexact.unsigned, words[3].value), 1 - rounds - lift


def pattern_of_term(
    k: TaskBuilder, grid: GridKind, formula: Formula, address: Value, point: Value, cell: Value
) -> Long:
    """`cell` counts those of the box."""
    record = read_record(_Record, k.plan.after(address))[0]
    term = point + record.first
    places = unravel(cell, [record.depth, record.height, record.width])
    slopes = record.batch_slope, record.z_slope, record.y_slope, record.x_slope
    for place, slope in zip(places, slopes):
        term += place * slope
    start = Long.of(record.start, record.start_high)
    step = Long.of(record.step, record.step_high)
    if not grid.is_float:
        return start + Long.of(term, term >> 31) * step

    if formula.divides:
        size, exponent = _quotient(k, abs(term).unsigned, step)
        exponent -= record.step_exponent
    else:
        size, exponent = _product(abs(term).unsigned, step)
        exponent += record.step_exponent
    size, exponent = _rounded(size, exponent, 53)
    if formula.single:
        size, exponent = _rounded(size, exponent, 24)
    negative, start_negative = (term < 0) ^ (record.step_sign != 0), record.start_sign != 0

    # A zero takes the other's exponent, so that it shifts nothing away.
    start, start_exponent = _rounded(start, record.start_exponent, 53)
    exponent = select(term == 0, start_exponent, exponent)
    start_exponent = select(start.high == 0, exponent, start_exponent)
    common = maximum(exponent, start_exponent)
    size = _shifted_down(size, minimum(common - exponent, 63))
    start = _shifted_down(start, minimum(common - start_exponent, 63))
    total = (-size).where(negative, size) + (-start).where(start_negative, start)
    negative = total.high.signed < 0
    size, exponent = _rounded((-total).where(negative, total), common, 53)
    spare = k.constant(_TOP - 53)
    magnitude = float_magnitude(size >> spare, clamp(exponent + spare, -1074, 970), grid)
    return (magnitude ^ magnitude.constant(1 << 8 * grid.size - 1)).where(negative, magnitude)
