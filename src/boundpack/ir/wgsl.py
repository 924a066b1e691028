"""Renders a kernel as core WGSL, with no subgroups and no 8, 16 or 64-bit types.

Binding 0 is a uniform: the first workgroup's number, then the arguments. The kernel's buffers
follow, and then, if it has tables, one that holds `table_words`.
"""

from typing import ClassVar

from .graph import Op, Type
from .kernel import Declaration, Space
from .language import LOADS, Language

_HELPERS = {
    Op.LOOKUP: """\
fn lookup(index: u32, start: u32, size: u32) -> u32 {
  return tables[select(arrayLength(&tables) - 1u, start + index, index < size)];
}""",
    Op.MULTIPLY_HIGH: """\
fn multiply_high(a: u32, b: u32) -> u32 {
  let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}
fn signed_multiply_high(a: u32, b: u32) -> u32 {
  return multiply_high(a, b) - (a >> 31u) * b - (b >> 31u) * a;
}""",
    Op.MULTIPLY_FRACTION: """\
fn multiply_fraction(a: u32, b: u32) -> u32 {
  return bitcast<u32>(bitcast<i32>(a) >> 15u) * b + (((a & 32767u) * b + 16384u) >> 15u);
}""",
    # WGSL does not say which way a conversion rounds.
    Op.FLOAT_BITS: """\
fn float_bits(a: u32) -> u32 {
  let top = firstLeadingBit(a);
  return ((top + 126u) << 23u) + ((a << (31u - top)) >> 8u);
}""",
    # Of three slots, one takes votes, one may still be read, and one is cleared for the next time.
    Op.BALLOT: """\
var<workgroup> votes: array<atomic<u32>, 3>;
var<private> poll = 0u;
fn ballot(vote: bool, lane: u32) -> u32 {
  let now = poll;
  poll = select(now + 1u, 0u, now == 2u);
  if (vote) { atomicOr(&votes[now], 1u << lane); }
  if (lane == 0u) { atomicStore(&votes[poll], 0u); }
  workgroupBarrier();
  return atomicLoad(&votes[now]);
}""",
    # Halves take turns, since slower lanes may still be fetching from the last one.
    Op.SHARE: """\
var<workgroup> offers: array<u32, 64>;
var<private> turn = 0u;
fn share(own: u32, lane: u32) -> u32 {
  turn ^= 32u;
  offers[turn + lane] = own;
  workgroupBarrier();
  return turn;
}""",
}
_NARROW_STORE = """\
fn store_{name}(index: u32, value: u32) {{
  let shift = index % {count}u * {bits}u;
  atomicAnd(&{name}[index / {count}u], ~({mask}u << shift));
  atomicOr(&{name}[index / {count}u], (value & {mask}u) << shift);
}}"""
_OPEN_POLL = "  if (lane == 0u) { atomicStore(&votes[0], 0u); }\n  workgroupBarrier();"


class Wgsl(Language):
    patterns: ClassVar = {
        Op.MULTIPLY_HIGH: "multiply_high({0}, {1})",
        Op.BIT_LENGTH: "firstLeadingBit({0}) + 1u",
        Op.FLOAT_BITS: "float_bits({0})",
        Op.BIT_COUNT: "countOneBits({0})",
        Op.SELECT: "select({2}, {1}, {0})",
        Op.ARGUMENT: "launch.argument{number}",
        Op.BALLOT: "ballot({0}, lane)",
        Op.SHARE: "share({0}, lane)",
        Op.FETCH: "offers[{0} + ({1} & 31u)]",
    }
    signed_patterns: ClassVar = {
        Op.MULTIPLY_HIGH: "signed_multiply_high({0}, {1})",
        Op.MULTIPLY_FRACTION: "multiply_fraction({0}, {1} & 0xffffu)",
        Op.SHIFT_RIGHT: "bitcast<u32>(bitcast<i32>({0}) >> ({1} & 31u))",
        Op.MINIMUM: "bitcast<u32>(min(bitcast<i32>({0}), bitcast<i32>({1})))",
        Op.MAXIMUM: "bitcast<u32>(max(bitcast<i32>({0}), bitcast<i32>({1})))",
        Op.ABSOLUTE: "bitcast<u32>(abs(bitcast<i32>({0})))",
        Op.LESS: "(bitcast<i32>({0}) < bitcast<i32>({1}))",
    }
    bool_patterns: ClassVar = {Op.XOR: "{0} != {1}", Op.CAST: "u32({0})"}

    def declare(self, name: str, kind: Type, expression: str, variable: bool) -> str:
        return f"{'var' if variable else 'let'} {name} = {expression};"

    def access(self, op: Op, array: Declaration) -> str:
        name, space, bits, *_ = array
        if space is Space.UNIFORM:
            return f"{name}[{{0}} >> 2u][{{0}} & 3u]"
        if op is Op.ATOMIC_OR:
            return f"atomicOr(&{name}[{{0}}], {{1}});"
        if op is Op.PREFETCH:
            return ""
        if op is Op.LOAD_BYTE:
            word = f"bitcast<i32>({name}[{{0}} >> 2u])"
            return f"bitcast<u32>(extractBits({word}, ({{0}} & 3u) * 8u, 8u))"
        if bits == 32:
            return f"{name}[{{0}}]" if op in LOADS else f"{name}[{{0}}] = {{1}};"
        if op is Op.STORE:
            return f"store_{name}({{0}}, {{1}});"
        count, mask = 32 // bits, (1 << bits) - 1
        return f"({name}[{{0}} / {count}u] >> (({{0}} & {count - 1}u) * {bits}u)) & {mask}u"

    def barrier(self, buffers: bool) -> str:
        return "storageBarrier(); " * buffers + "workgroupBarrier();"

    def source(self) -> str:
        kernel = self.kernel
        fields = "".join(f", argument{number}: u32" for number in range(kernel.arguments))
        lines = [
            f"struct Launch {{ first: u32{fields} }}",
            "@group(0) @binding(0) var<uniform> launch: Launch;",
        ]
        tables = [Declaration("tables", Space.READ)] * bool(kernel.tables)
        for binding, array in enumerate(kernel.buffers + tables, 1):
            lines += self._buffer(binding, array)
        lines += [
            *(
                f"var<workgroup> {array.name}: array<u32, {array.length}>;"
                for array in kernel.arrays
                if array.space is Space.WORKGROUP
            ),
            *(helper for op, helper in _HELPERS.items() if op in self.ops),
            f"@compute @workgroup_size({kernel.lanes})",
            "fn main(@builtin(workgroup_id) id: vec3u,",
            "        @builtin(local_invocation_index) lane: u32) {",
            "  let group = launch.first + id.x;",
            *[_OPEN_POLL] * (Op.BALLOT in self.ops),
            *self.body(),
            "}\n",
        ]
        return "\n".join(lines)

    def _buffer(self, binding: int, array: Declaration) -> list[str]:
        """A narrow one is either read or stored to, and an atomic one is neither."""
        name, space, bits, length, _ = array
        if space is Space.UNIFORM:  # whose elements must be of 16 bytes
            kind = f"array<vec4u, {length // 4}>"
            return [f"@group(0) @binding({binding}) var<uniform> {name}: {kind};"]
        narrow_stores = space is Space.WRITE and bits < 32
        atomic = narrow_stores or any(
            node.op is Op.ATOMIC_OR and self.kernel.arrays[node.number] is array
            for node in self.kernel.nodes
        )
        access, element = "read_write" if space is Space.WRITE else "read", "u32"
        element = f"atomic<{element}>" if atomic else element
        store = _NARROW_STORE.format(name=name, bits=bits, count=32 // bits, mask=(1 << bits) - 1)
        return [
            f"@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;",
            *[store] * narrow_stores,
        ]
