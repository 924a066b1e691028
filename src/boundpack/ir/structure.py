"""Checks that a program is well formed: its types, its scopes and every number in it."""

from .graph import SIGNATURES, Node, Op, Program, ProgramError, Type

_INDICES = ((Type.INT,), (Type.UINT,))


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ProgramError(fault)


def _within(number: object, low: int, high: int) -> bool:
    return type(number) is int and low <= number <= high


def check_structure(program: Program) -> None:
    for number, (low, high, kind) in enumerate(program.inputs):
        _require(
            isinstance(kind, Type)
            and _within(low, kind.low, kind.high)
            and _within(high, low, kind.high),
            f"input {number} has no range within its type",
        )
    for number, (values, kind) in enumerate(program.tables):
        _require(
            kind in (Type.INT, Type.UINT)
            and all(_within(value, kind.low, kind.high) for value in values),
            f"table {number} holds something other than integers of its type",
        )
    nodes, visible, scopes = program.nodes, set[int](), [list[int]()]

    def usable(place: object, variable: bool = False) -> bool:
        if type(place) is not int or place not in visible:
            return False
        return (nodes[place].op is Op.VARIABLE) == variable

    for place, node in enumerate(nodes):
        _require(isinstance(node.op, Op), f"node {place} has no known operation")
        name, accesses = f"node {place} ({node.op.name})", node.op in (Op.READ, Op.WRITE)
        _require(
            all(usable(source, accesses and not i) for i, source in enumerate(node.sources)),
            f"{name} uses a node that gives it no value there",
        )
        _require(_is_typed(program, node), f"{name} has a wrong type, source or number")
        if node.op is Op.LOOP:
            scopes.append([])
        elif node.op is Op.END:
            _require(len(scopes) > 1, f"{name} ends no loop")
            visible.difference_update(scopes.pop())
        if node.type:
            visible.add(place)
            scopes[-1].append(place)
    _require(len(scopes) == 1, "a loop does not end")
    _require(program.outputs, "the program has no output")
    _require(all(map(usable, program.outputs)), "an output is not a value outside all loops")


def _is_typed(program: Program, node: Node) -> bool:
    op, kind, sources, number = node
    taken = tuple(source for place in sources if (source := program.nodes[place].type))
    if op in (Op.WRITE, Op.END):
        fitting = len(taken) == 2 and taken[0] is taken[1] if op is Op.WRITE else not taken
        return fitting and kind is None and _within(number, 0, 0)
    if not isinstance(kind, Type):
        return False
    if op is Op.CONSTANT:
        return not taken and _within(number, kind.low, kind.high)
    if op is Op.LOOP:
        return not taken and kind is Type.INT and _within(number, 1, Type.INT.high)
    if op is Op.INPUT:
        known = _within(number, 0, len(program.inputs) - 1)
        return not taken and known and kind is program.inputs[number].type
    if op is Op.LOOKUP:
        known = _within(number, 0, len(program.tables) - 1)
        return taken in _INDICES and known and kind is program.tables[number].type
    if not _within(number, 0, 0):
        return False
    if op in (Op.VARIABLE, Op.READ):
        return taken == (kind,)
    if op is Op.CAST:
        return len(taken) == 1 and kind is not Type.BOOL
    return op in SIGNATURES and SIGNATURES[op].get(taken) is kind
