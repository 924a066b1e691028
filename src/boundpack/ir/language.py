"""What the renderers share: a walk over the nodes that fills in a language's patterns.

Every integer is an unsigned word in the source, and the signed operations say so themselves.
"""

from itertools import accumulate
from typing import ClassVar

from .arithmetic import fold
from .graph import ARITHMETIC, Node, Op, Type
from .kernel import Declaration, Kernel

_PATTERNS = {
    Op.ADD: "{0} + {1}",
    Op.SUBTRACT: "{0} - {1}",
    Op.MULTIPLY: "{0} * {1}",
    Op.DIVIDE: "{0} / max({1}, 1u)",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.SHIFT_LEFT: "{0} << ({1} & 31u)",
    Op.SHIFT_RIGHT: "{0} >> ({1} & 31u)",
    Op.MINIMUM: "min({0}, {1})",
    Op.MAXIMUM: "max({0}, {1})",
    Op.EQUAL: "{0} == {1}",
    Op.LESS: "{0} < {1}",
    Op.CAST: "{0}",
    Op.VARIABLE: "{0}",
    Op.READ: "{0}",
    Op.GROUP: "group",
    Op.LANE: "lane",
    Op.LOOKUP: "lookup({0}, {start}u, {length}u)",
    Op.WRITE: "{0} = {1};",
    Op.IF: "if ({0}) {{",
    Op.ELSE: "}} else {{",
    Op.END: "}}",
}
LOADS = (Op.LOAD, Op.LOAD_BYTE, Op.LOAD_UNCACHED)
_ACCESSES = (*LOADS, Op.PREFETCH, Op.STORE, Op.STORE_UNCACHED, Op.ATOMIC_OR, Op.POINT)
_OPENING = (Op.LOOP, Op.REPEAT, Op.IF, Op.ELSE)


class Language:
    patterns: ClassVar[dict[Op, str]]
    # Those that differ where the first source is an INT, or a BOOL.
    signed_patterns: ClassVar[dict[Op, str]]
    bool_patterns: ClassVar[dict[Op, str]]

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.ops = {node.op for node in kernel.nodes}
        self._table_starts = [0, *accumulate(len(table.values) for table in kernel.tables)]

    def declare(self, name: str, kind: Type, expression: str, variable: bool) -> str:
        raise NotImplementedError

    def access(self, op: Op, array: Declaration) -> str:
        """The pattern for a load, a store or an atomic."""
        raise NotImplementedError

    def barrier(self, buffers: bool) -> str:
        raise NotImplementedError

    def source(self) -> str:
        raise NotImplementedError

    def body(self) -> list[str]:
        lines, texts, depth = list[str](), list[str](), 1
        # WGSL refuses an expression of literals that overflows, so those are worked out here.
        known: dict[int, int] = {}
        for place, node in enumerate(self.kernel.nodes):
            op, kind, sources, number = node
            if kind and op in ARITHMETIC and all(source in known for source in sources):
                known[place] = fold(op, kind, [known[source] for source in sources])
            elif op is Op.CONSTANT:
                known[place] = number
            if place in known:
                word = known[place] % 2**32
                texts.append(("false", "true")[word] if kind is Type.BOOL else f"{word}u")
                continue
            texts.append(f"v{place}")
            depth -= op in (Op.ELSE, Op.END)
            lines.append("  " * depth + self._line(node, texts[-1], [texts[s] for s in sources]))
            depth += op in _OPENING
        return lines

    def _line(self, node: Node, name: str, sources: list[str]) -> str:
        op, kind, _, number = node
        if op in (Op.LOOP, Op.REPEAT):
            trips = sources[0] if sources else f"{number}u"
            running = self.signed_patterns[Op.LESS].format(name, trips)
            return f"for ({self.declare(name, Type.INT, '0u', True)} {running}; {name}++) {{"
        start, stop = self._table_starts[number : number + 2] if op is Op.LOOKUP else (0, 0)
        text = self._pattern(node).format(*sources, number=number, start=start, length=stop - start)
        return self.declare(name, kind, text, op is Op.VARIABLE) if kind else text

    def _pattern(self, node: Node) -> str:
        op, _, sources, number = node
        if op in _ACCESSES:
            return self.access(op, self.kernel.arrays[number])
        if op is Op.BARRIER:
            return self.barrier(bool(number))
        first = self.kernel.nodes[sources[0]].type if sources else None
        special = {Type.INT: self.signed_patterns, Type.BOOL: self.bool_patterns, None: {}}
        return special.get(first, {}).get(op) or self.patterns.get(op) or _PATTERNS[op]


def table_words(kernel: Kernel) -> list[int]:
    """All tables in turn, and then the zero that an index outside its table reads."""
    return [*(value % 2**32 for table in kernel.tables for value in table.values), 0]
