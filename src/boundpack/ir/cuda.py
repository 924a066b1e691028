"""Renders a kernel as CUDA C."""

from typing import ClassVar

from .graph import Op, Type
from .kernel import WARP, Declaration, Space
from .language import Language, table_words

_ELEMENTS = {8: "unsigned char", 16: "unsigned short", 32: "unsigned"}
_ACCESSES = {
    Op.LOAD: "%s[{0}]",
    Op.STORE: "%s[{0}] = {1};",
    Op.ATOMIC_OR: "atomicOr(%s + {0}, {1});",
}
# One instruction, where 31 - __clz takes three.
_TOP_BIT = """\
__device__ inline unsigned top_bit(unsigned word) {
#ifdef __CUDA_ARCH__
  asm("bfind.u32 %0, %0;" : "+r"(word));
  return word;
#else
  return 31 - __clz(word);
#endif
}"""
_LOOKUP = """\
__device__ const unsigned tables[] = {%s};
__device__ inline unsigned lookup(unsigned index, unsigned start, unsigned length) {
  return index < length ? tables[start + index] : 0u;
}"""


class Cuda(Language):
    patterns: ClassVar = {
        Op.MULTIPLY_HIGH: "__umulhi({0}, {1})",
        Op.BIT_LENGTH: "top_bit({0}) + 1u",
        Op.BIT_COUNT: "__popc({0})",
        Op.SELECT: "{0} ? {1} : {2}",
        Op.ARGUMENT: "argument{number}",
        Op.BALLOT: "__ballot_sync(~0u, {0})",
        Op.SHARE: "{0}",
        Op.FETCH: "__shfl_sync(~0u, {0}, {1})",
    }
    signed_patterns: ClassVar = {
        Op.MULTIPLY_HIGH: "__mulhi(int({0}), int({1}))",
        Op.SHIFT_RIGHT: "int({0}) >> ({1} & 31u)",
        Op.MINIMUM: "min(int({0}), int({1}))",
        Op.MAXIMUM: "max(int({0}), int({1}))",
        Op.ABSOLUTE: "int({0}) < 0 ? 0u - {0} : {0}",
        Op.LESS: "int({0}) < int({1})",
    }
    bool_patterns: ClassVar = {}

    def declare(self, name: str, kind: Type, expression: str, variable: bool) -> str:
        word = "bool" if kind is Type.BOOL else "unsigned"
        return f"{'' if variable else 'const '}{word} {name} = {expression};"

    def access(self, op: Op, array: Declaration) -> str:
        return _ACCESSES[op] % array.name

    def barrier(self, buffers: bool) -> str:
        return "__syncwarp();" if self.kernel.lanes == WARP else "__syncthreads();"

    def source(self) -> str:
        kernel = self.kernel
        parameters = [
            f"{'const ' * (space is Space.READ)}{_ELEMENTS[bits]}* __restrict__ {name}"
            for name, space, bits, _ in kernel.buffers
        ] + [f"unsigned argument{number}" for number in range(kernel.arguments)]
        shared = [array for array in kernel.arrays if array.space is Space.WORKGROUP]
        lines = [
            *[_TOP_BIT] * (Op.BIT_LENGTH in self.ops),
            *[_LOOKUP % ", ".join(f"{word}u" for word in table_words(kernel))]
            * bool(kernel.tables),
            f'extern "C" __global__ void __launch_bounds__({kernel.lanes}) {kernel.name}(',
            f"    {', '.join(parameters)}) {{",
            *(f"  __shared__ unsigned {array.name}[{array.length}];" for array in shared),
            "  const unsigned group = blockIdx.x, lane = threadIdx.x;",
            *self.body(),
            "}\n",
        ]
        return "\n".join(lines)
