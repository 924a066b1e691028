"""Renders a kernel as CUDA C.

A kernel takes its buffers, and then as 64-bit integers its arguments and its count of workgroups.
Workgroups of one warp may be launched several to a thread block, along y; neighbours then share a
cache. Workgroup memory is dynamic shared memory.
"""

from itertools import accumulate
from typing import ClassVar

from .graph import Node, Op, Type
from .kernel import WARP, Declaration, Kernel, Space
from .language import Language, table_words

_MAX_OFFSET = 1 << 20  # words

_ELEMENTS = {8: "unsigned char", 16: "unsigned short", 32: "unsigned"}
_ACCESSES = {
    Op.LOAD: "%s[{0}]",
    Op.LOAD_BYTE: "load_byte(reinterpret_cast<const signed char*>(%s) + {0})",
    Op.LOAD_UNCACHED: "load_uncached(%s + {0})",
    Op.PREFETCH: "prefetch(%s + {0});",
    Op.STORE: "%s[{0}] = {1};",
    Op.STORE_UNCACHED: "store_uncached(%s + {0}, {1});",
    Op.ATOMIC_OR: "atomicOr(%s + {0}, {1});",
}
_HELPERS = {
    # One instruction, where 31 - __clz takes three.
    Op.BIT_LENGTH: """\
__device__ inline unsigned top_bit(unsigned word) {
#ifdef __CUDA_ARCH__
  asm("bfind.u32 %0, %0;" : "+r"(word));
  return word;
#else
  return 31 - __clz(word);
#endif
}""",
    # Otherwise the compiler extends the sign a second time.
    Op.LOAD_BYTE: """\
__device__ inline int load_byte(const signed char* place) {
#ifdef __CUDA_ARCH__
  int byte;
  asm("ld.global.nc.s8 %0, [%1];" : "=r"(byte) : "l"(place));
  return byte;
#else
  return *place;
#endif
}""",
    Op.LOAD_UNCACHED: """\
__device__ inline unsigned load_uncached(const unsigned* place) {
#if __CUDA_ARCH__ >= 700
  unsigned word;
  asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(word) : "l"(place));
  return word;
#else
  return *place;
#endif
}""",
    Op.POINT: """\
template <class T>
__device__ inline const T* at_address(unsigned low, unsigned high) {
  const unsigned long long address = 1ull * high << 32 | low;
#ifdef __CUDA_ARCH__
  return static_cast<const T*>(__cvta_global_to_generic(address));
#else
  return reinterpret_cast<const T*>(address);
#endif
}""",
    Op.PREFETCH: """\
__device__ inline void prefetch(const void* place) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" : : "l"(place));
#endif
}""",
    Op.STORE_UNCACHED: """\
__device__ inline void store_uncached(unsigned* place, unsigned word) {
#if __CUDA_ARCH__ >= 700
  asm volatile("st.global.L1::no_allocate.u32 [%0], %1;" : : "l"(place), "r"(word));
#else
  *place = word;
#endif
}""",
}
# The shuffle keeps the compiler from working the address out again at every use.
_OWN_SHARE = """\
extern __shared__ unsigned shared[];
__device__ inline unsigned* own_share(unsigned start) {
#ifdef __CUDA_ARCH__
  const unsigned address = __cvta_generic_to_shared(shared + start);
  void* own = __cvta_shared_to_generic(__shfl_sync(~0u, address, 0));
  return static_cast<unsigned*>(__builtin_assume_aligned(own, 16));
#else
  return shared + start;
#endif
}"""
_LOOKUP = """\
__device__ const unsigned tables[] = {%s};
__device__ inline unsigned lookup(unsigned index, unsigned start, unsigned length) {
  return index < length ? tables[start + index] : 0u;
}"""


def most_warps(kernel: Kernel) -> int:
    """In a thread block, as workgroups of their own. They take all of a processor's registers."""
    return 8 if kernel.large else 16


class Cuda(Language):
    patterns: ClassVar = {
        Op.MULTIPLY_HIGH: "__umulhi({0}, {1})",
        Op.BIT_LENGTH: "top_bit({0}) + 1u",
        Op.FLOAT_BITS: "__float_as_uint(__int2float_rz({0}))",
        Op.BIT_COUNT: "__popc({0})",
        Op.SELECT: "{0} ? {1} : {2}",
        Op.ARGUMENT: "argument{number}",
        Op.BALLOT: "__ballot_sync(~0u, {0})",
        Op.SHARE: "{0}",
        Op.FETCH: "__shfl_sync(~0u, {0}, {1})",
    }
    signed_patterns: ClassVar = {
        Op.MULTIPLY_HIGH: "__mulhi(int({0}), int({1}))",
        Op.MULTIPLY_FRACTION: "(1ll * int({0}) * int({1} & 0xffffu) + 16384) >> 15",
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
        if op is Op.POINT:
            return f"const auto* {array.name} = at_address<{_ELEMENTS[array.bits]}>({{0}}, {{1}});"
        return _ACCESSES[op] % array.name

    def _line(self, node: Node, name: str, sources: list[str]) -> str:
        if node.op in (Op.LOAD, Op.STORE) and self.kernel.arrays[node.number].bits == 32:
            # A constant becomes part of the instruction only if the sum cannot wrap.
            offset = self._constant_term(node.sources[0])
            if 0 < abs(offset) < _MAX_OFFSET:
                sources = [f"int({sources[0]} - {offset % 2**32}u) + {offset}", *sources[1:]]
        return super()._line(node, name, sources)

    def _constant_term(self, place: int, depth: int = 4) -> int:
        op, _, sources, number = self.kernel.nodes[place]
        if op not in (Op.ADD, Op.SUBTRACT) or not depth:
            return number if op is Op.CONSTANT else 0
        first, second = (self._constant_term(it, depth - 1) for it in sources)
        return first + second if op is Op.ADD else first - second

    def barrier(self, buffers: bool) -> str:
        return "__syncwarp();" if self.kernel.lanes == WARP else "__syncthreads();"

    def source(self) -> str:
        kernel = self.kernel
        parameters = [
            f"{'const ' * (space is not Space.WRITE)}{_ELEMENTS[bits]}* __restrict__ {name}"
            for name, space, bits, *_ in kernel.buffers
        ]
        parameters += [f"long long argument{number}" for number in range(kernel.arguments)]
        shared = [array for array in kernel.arrays if array.space is Space.WORKGROUP]
        starts = accumulate((array.length for array in shared), initial=0)
        words = ", ".join(f"{word}u" for word in table_words(kernel))
        warps = kernel.lanes == WARP
        # A shuffle tells the compiler that the whole warp agrees.
        row = "__shfl_sync(~0u, threadIdx.y, 0)" if warps else "0u"
        bounds = f"{WARP * most_warps(kernel)}, 1" if warps else kernel.lanes
        lines = [
            *(helper for op, helper in _HELPERS.items() if op in self.ops),
            *[_LOOKUP % words] * bool(kernel.tables),
            *[_OWN_SHARE] * bool(shared),
            f'extern "C" __global__ void __launch_bounds__({bounds}) {kernel.name}(',
            f"    {', '.join(parameters)}, long long groups) {{",
            f"  const unsigned row = {row}, lane = threadIdx.x;",
            "  const unsigned group = blockIdx.x * blockDim.y + row;",
            "  if (group >= groups) return;",
            *[f"  unsigned* own = own_share(row * {kernel.workgroup_words});"] * bool(shared),
            *(f"  unsigned* {it.name} = own + {start};" for it, start in zip(shared, starts)),
            *self.body(),
            "}\n",
        ]
        return "\n".join(lines)
