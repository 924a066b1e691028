"""A verified program as one straight line: loops unrolled, constants folded, nothing twice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .arithmetic import fold
from .build import Builder, Value
from .graph import Node, Op, Program, Table
from .interpret import execution
from .ranges import Range
from .verify import Proof

_LEAVES = (Op.CONSTANT, Op.INPUT)


class Flat(NamedTuple):
    """Its inputs are not clamped: whoever runs it keeps them within their ranges."""

    nodes: list[Node]
    ranges: list[Range]
    outputs: list[int]
    tables: tuple[Table, ...]

    def depending_on(self, input_number: int | None) -> list[bool]:
        found: list[bool] = []
        for op, _, sources, number in self.nodes:
            own = op is Op.INPUT and number == input_number
            found.append(own or any(map(found.__getitem__, sources)))
        return found

    def staged(
        self, builder: Builder, argument: Callable[[int], Value], late_input: int
    ) -> Callable[[Value], list[Value]]:
        """Puts in the nodes that do not need one input. The function returned puts in the rest."""
        late, first_table = self.depending_on(late_input), len(builder.tables)
        builder.tables += self.tables
        values: dict[int, Value] = {}

        def put(stage: bool, argument: Callable[[int], Value]) -> list[Value]:
            for place, (op, kind, sources, number) in enumerate(self.nodes):
                if late[place] == stage and op is Op.INPUT:
                    values[place] = argument(number)
                elif late[place] == stage and kind:
                    taken = map(values.__getitem__, sources)
                    number += first_table * (op is Op.LOOKUP)
                    values[place] = builder._value(op, kind, *taken, number=number)
            return [values[place] for place in self.outputs if stage]

        put(False, argument)
        return lambda value: put(True, lambda _: value)


def flatten(program: Program, proof: Proof) -> Flat:
    places: dict[Node, int] = {}
    nodes, ranges, current = list[Node](), list[Range](), dict[int, int]()
    for place, trip in execution(program):
        op, kind, sources, number = program.nodes[place]
        taken = tuple([current[source] for source in sources])
        if op in (Op.VARIABLE, Op.READ, Op.WRITE):
            current[sources[0] if op is Op.WRITE else place] = taken[-1]
            continue
        assert kind
        if op is Op.LOOP:
            op, number = Op.CONSTANT, trip
        elif taken and all(nodes[source].op is Op.CONSTANT for source in taken):
            known = [nodes[source].number for source in taken]
            if op is Op.LOOKUP:
                entries = program.tables[number].values
                number = entries[known[0]] if 0 <= known[0] < len(entries) else 0
            else:
                number = fold(op, kind, known)
            op, taken = Op.CONSTANT, ()
        if (node := Node(op, kind, taken, number)) not in places:
            places[node] = len(nodes)
            nodes.append(node)
            ranges.append(Range(number, number) if op is Op.CONSTANT else proof.ranges[place])
        current[place] = places[node]
    return _needed(nodes, ranges, [current[place] for place in program.outputs], program.tables)


def _needed(
    nodes: Sequence[Node], ranges: Sequence[Range], outputs: list[int], tables: tuple[Table, ...]
) -> Flat:
    """Only what the outputs need, with each constant and input just before its first use."""
    needed = set(outputs)
    for place in reversed(range(len(nodes))):
        if place in needed:
            needed.update(nodes[place].sources)
    moved: dict[int, int] = {}
    for place in sorted(needed):
        if nodes[place].op not in _LEAVES:
            for its in (*nodes[place].sources, place):
                moved.setdefault(its, len(moved))
    for place in outputs:
        moved.setdefault(place, len(moved))
    kept = [
        Node(op, kind, tuple([moved[source] for source in sources]), number)
        for op, kind, sources, number in map(nodes.__getitem__, moved)
    ]
    return Flat(kept, [ranges[it] for it in moved], [moved[it] for it in outputs], tables)
