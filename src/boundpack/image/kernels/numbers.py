"""Numbers that are constants in a baked kernel, and values in a general one."""

from collections.abc import Iterator, Sequence

from ...ir import Value, maximum, minimum, select
from ...ir.kernel import KernelBuilder

Number = int | Value
Extent = tuple[Number, Number]  # height and width


def lesser(a: Number, b: Number) -> Number:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else minimum(a, b)


def greater(a: Number, b: Number) -> Number:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else maximum(a, b)


def either(condition: bool | Value, chosen: Number, other: Number) -> Number:
    if isinstance(condition, bool):
        return chosen if condition else other
    return select(condition, chosen, other)


def entry(entries: Sequence[int], index: Number) -> Number:
    found: Number = entries[0]
    for place in range(1, len(entries)):
        found = either(index == place, entries[place], found)
    return found


def extent_at(size: Extent, level: Number) -> Extent:
    return (size[0] - 1 >> level) + 1, (size[1] - 1 >> level) + 1


def counted(k: KernelBuilder, count: Number) -> Iterator[Number]:
    """For a `for`, which is unrolled if the count is known, and else a loop of the kernel."""
    if isinstance(count, int):
        yield from range(count)
    else:
        with k.repeat(count) as trip:
            yield trip
