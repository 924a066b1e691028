"""Proves limits on a program's size, on its work and on every value in it."""

from math import prod
from typing import NamedTuple

from .graph import Op, Program, ProgramError, Table
from .interpret import execution
from .ranges import Range, exact_range
from .structure import check_structure


class Limits(NamedTuple):
    nodes: int = 1 << 16
    table_entries: int = 1 << 20  # of all tables together
    loops: int = 64
    depth: int = 4  # of loops within loops
    work: int = 1 << 18  # nodes run for one lane
    lookups: int = 1 << 14  # likewise
    tables: int = 1 << 10


class Proof(NamedTuple):
    work: int
    lookups: int
    tests: int  # of whether a loop goes on
    ranges: dict[int, Range]  # by place, of all that each node with a value can give
    wrapping: frozenset[int]  # the nodes whose exact result may not fit their type


def verify(program: Program, limits: Limits | None = None, *, wrapping: bool = True) -> Proof:
    """Raises `ProgramError` for any fault. Without `wrapping`, a possible overflow is one."""
    limits = limits or Limits()
    _hold("nodes", len(program.nodes), limits.nodes)
    _hold("tables", len(program.tables), limits.tables)
    _hold("table entries", sum(len(it.values) for it in program.tables), limits.table_entries)
    _hold("loops", sum(node.op is Op.LOOP for node in program.nodes), limits.loops)
    check_structure(program)
    trips, work, lookups, tests = list[int](), 0, 0, 0
    for node in program.nodes:
        if node.op is Op.LOOP:
            tests += prod(trips) * (node.number + 1)
            trips.append(node.number)
            _hold("levels of loops", len(trips), limits.depth)
        elif node.op is Op.END:
            trips.pop()
            continue
        work += prod(trips)
        lookups += prod(trips) * (node.op is Op.LOOKUP)
    _hold("operations for each lane", work, limits.work)
    _hold("table reads for each lane", lookups, limits.lookups)

    ranges, overflows = _follow_ranges(program)
    if overflows and not wrapping:
        place, (low, high) = next(iter(overflows.items()))
        name = program.nodes[place].op.name
        hint = "; `//` and `%` take unsigned numbers, and `>>` any" * (name == "CAST" and low < 0)
        raise ProgramError(
            f"node {place} ({name}) may overflow: it reaches from {low} to {high}{hint}"
        )
    return Proof(work, lookups, tests, ranges, frozenset(overflows))


def _hold(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise ProgramError(f"the program has {count:,} {name}, past the limit of {limit:,}")


def _follow_ranges(program: Program) -> tuple[dict[int, Range], dict[int, Range]]:
    """Runs the program on ranges. It has no branches, so that takes just its own work."""
    tables = [Range(min(it.values, default=0), max(it.values, default=0)) for it in program.tables]
    now: dict[int, Range] = {}
    ever: dict[int, Range] = {}
    overflows: dict[int, Range] = {}
    for place, trip in execution(program):
        op, kind, sources, number = program.nodes[place]
        taken = [now[source] for source in sources]
        if op in (Op.CONSTANT, Op.LOOP):
            found = Range(trip, trip) if op is Op.LOOP else Range(number, number)
        elif op is Op.INPUT:
            found = Range(*program.inputs[number][:2])
        elif op is Op.LOOKUP:
            found = _entries(program.tables[number], tables[number], taken[0])
        elif op in (Op.VARIABLE, Op.READ):
            found = taken[0]
        elif op is Op.WRITE:
            place, found = sources[0], taken[1]
        else:
            assert kind
            if not (found := exact_range(op, taken)).fits(kind):
                overflows.setdefault(place, found)
                found = Range(kind.low, kind.high)
        now[place], ever[place] = found, ever.get(place, found) | found
    return ever, overflows


def _entries(table: Table, whole: Range, index: Range) -> Range:
    if index.high < 0 or index.low >= len(table.values):
        return Range(0, 0)
    if index.low < 0 or index.high >= len(table.values):
        return whole | Range(0, 0)
    # A loop over a table of weights meets them one by one, which keeps its sum's range tight.
    entry = table.values[index.low]
    return Range(entry, entry) if index.low == index.high else whole
