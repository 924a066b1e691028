// Runs a program as bytecode.
#include "evaluator.hpp"

namespace bpk::BOUNDPACK_ISA {
namespace {

struct Machine final : Runnable {
  std::vector<Instruction> code;
  int late_start = 0;
  std::vector<int32_t> rows, weights, tables;

  void check() const;
  std::unique_ptr<Evaluator> start() const override;
};

// Each operation, its words of linked code, and its meaning for the accumulator a and the rows b
// and c. They are in the order of `Code` in program/selection.hpp, from 1.
#define EACH_OPERATION(X)                                          \
  X(Add, 1, a + b)                                                 \
  X(Subtract, 1, a - b)                                            \
  X(SubtractFrom, 1, b - a)                                        \
  X(Multiply, 1, (a * b))                                          \
  X(MultiplyShort, 1, multiply_pairs(a, b))                        \
  X(MultiplyHigh, 1, multiply_high(a, b))                          \
  X(UnsignedMultiplyHigh, 1, unsigned_multiply_high(a, b))         \
  X(MultiplyFraction, 1, multiply_fraction(a, b & 0xffff))         \
  X(Divide, 1, divide(Uints(a), Uints(b)))                         \
  X(And, 1, (a & b))                                               \
  X(Or, 1, a | b)                                                  \
  X(Xor, 1, a ^ b)                                                 \
  X(ShiftLeft, 1, Ints(Uints(a) << Uints(b)))                      \
  X(ShiftRight, 1, a >> b)                                         \
  X(UnsignedShiftRight, 1, Ints(Uints(a) >> Uints(b)))             \
  X(Minimum, 1, min(a, b))                                         \
  X(UnsignedMinimum, 1, Ints(min(Uints(a), Uints(b))))             \
  X(Maximum, 1, max(a, b))                                         \
  X(UnsignedMaximum, 1, Ints(max(Uints(a), Uints(b))))             \
  X(Clamp, 2, min(max(a, b), c))                                   \
  X(Absolute, 0, abs(a))                                           \
  X(Negate, 0, -a)                                                 \
  X(BitLength, 0, bit_lengths(a))                                  \
  X(BitCount, 0, bit_counts(Uints(a)))                             \
  X(Equal, 1, a == b)                                              \
  X(Less, 1, a < b)                                                \
  X(UnsignedLess, 1, Uints(a) < Uints(b))                          \
  X(Select, 2, select(a, b, c))                                    \
  X(ShiftCount, 0, a & 31)                                         \
  X(Pair, 2, clamped_pair(b, a, at[2].halves[0], at[2].halves[1])) \
  X(Lookup, 2, entries(at[1].numbers, at[2].halves[0], a))         \
  X(Lookup8, 1, pick<8>(at[1].numbers, a))                         \
  X(Lookup32, 1, pick<32>(at[1].numbers, a))

#define NAME(name, words, meaning) k##name,
enum Code { kStop, EACH_OPERATION(NAME) kDot };
#define WORDS(name, words, meaning) words,
constexpr int kWords[] = {0, EACH_OPERATION(WORDS) 2};
constexpr int kLoads = 2, kStores = 1;

INLINE Ints unsigned_multiply_high(Ints a, Ints b) {
  return multiply_high(a, b) + (a >> 31 & b) + (b >> 31 & a);
}

INLINE Ints multiply_fraction(Ints a, Ints b) {
  return (a >> 15) * b + Ints((Uints(a & 32767) * Uints(b) + 16384) >> 15);
}

INLINE Ints bit_lengths(Ints a) {
  // With no two bits side by side, the conversion cannot round up to the next power.
  return select(a >> 31, splat(32), max((float_bits(a & ~(a >> 1)) >> 23) - 126, Ints{}));
}

INLINE Ints bit_counts(Uints a) {
  a -= a >> 1 & 0x55555555;
  a = (a & 0x33333333) + (a >> 2 & 0x33333333);
  return Ints(((a + (a >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24);
}

// Zeros follow each table, at least one, and up to 32 entries in all.
INLINE Ints entries(const int32_t* table, uint32_t length, Ints indices) {
  return gather(table, Ints(min(Uints(indices), Uints{} + length)));
}

INLINE void store_row(Ints* target, const LaneRow& row) {
  EACH(v, kRowVectors) target[v] = row[v];
}

INLINE void dot(const Ints* pairs, const int32_t* weights, int count, LaneRow& sum) {
  EACH(v, kRowVectors) sum[v] = Ints{};
  auto add = [&](int pair) {
    EACH(v, kRowVectors)
      sum[v] += multiply_pairs(pairs[pair * kRowVectors + v], splat(weights[pair]));
  };
  for (; count >= 4; count -= 4, weights += 4, pairs += 4 * kRowVectors) {
    EACH(pair, 4) add(pair);
  }
  for (int pair = 0; pair < count; ++pair) add(pair);
}

void require(bool condition) {
  if (!condition) throw std::invalid_argument("the bytecode is malformed");
}

// Linked code is short and has addresses in it, so that it stays in cache and takes few steps. An
// instruction is its label, the row that it loads if any, its operands, and likewise its target.
union Word {
  const void* label;
  Ints* row;
  const int32_t* numbers;  // a table, or weights
  int32_t halves[2];
};

class Registers final : public Evaluator {
 public:
  explicit Registers(const Machine& machine);
  void run_early() override { run(early_); }
  void run_late() override { run(late_); }

 private:
  // Returns the address of each code's label, and with a null `at` does nothing else.
  static const void* const* run(const Word* at);

  Scratch code_memory_;
  Word *early_, *late_ = nullptr;
};

Registers::Registers(const Machine& machine)
    : Evaluator(machine.rows.size(), machine.outputs),
      early_(code_memory_.reserve<Word>(5 * machine.code.size())) {
  std::vector<bool> varies(machine.rows.size());
  for (int row : machine.inputs) varies[row] = true;
  for (const Instruction& it : machine.code)
    if (it.code & kStores) varies[it.target] = true;
  for (size_t row = 0; row < machine.rows.size(); ++row)
    EACH(v, kRowVectors) rows_[row][v] = splat(machine.rows[row]);

  const void* const* labels = run(nullptr);
  Word* next = early_;
  auto put_halves = [&](int32_t first, int32_t second) {
    next->halves[0] = first, next++->halves[1] = second;
  };
  for (const Instruction& it : machine.code) {
    const int operation = it.code / 4, words = kWords[operation];
    const bool uniform =
        operation < kPair && words && !varies[it.second] && (words == 1 || !varies[it.third]);
    if (&it == &machine.code[machine.late_start]) late_ = next;
    next++->label = labels[8 * operation + 4 * uniform + it.code % 4];
    if (it.code & kLoads || operation == kDot) next++->row = rows_[it.first];
    if (uniform) {
      put_halves(machine.rows[it.second], machine.rows[it.third]);
    } else if (operation >= kLookup) {
      next++->numbers = (operation == kDot ? machine.weights : machine.tables).data() + it.second;
      if (words == 2) put_halves(it.third, 0);
    } else if (operation == kPair) {
      next++->row = rows_[it.second];
      put_halves((it.third & 0xffff) * 0x10001, (it.third >> 16 & 0xffff) * 0x10001);
    } else {
      for (int word = 0; word < words; ++word) next++->row = rows_[word ? it.third : it.second];
    }
    if (it.code & kStores) next++->row = rows_[it.target];
  }
}

// Each instruction jumps to the next by itself, which lets the processor predict them.
NOINLINE const void* const* Registers::run(const Word* at) {
#define FOUR_LABELS(name) &&name, &&name##AndStore, &&Load##name, &&Load##name##AndStore,
#define LABELS(name, words, meaning) FOUR_LABELS(name) FOUR_LABELS(name##Uniform)
  static const void* const labels[] = {
      &&Stop, 0, 0, 0, 0, 0, 0, 0, EACH_OPERATION(LABELS) && Dot, &&DotAndStore};
  if (!at) return labels;
  LaneRow sum = {};
  goto * at->label;

#define a sum[v]
#define b (kUniform ? splat(at[1].halves[0]) : at[1].row[v])
#define c (kUniform ? splat(at[1].halves[1]) : at[2].row[v])
#define FINISH(words, stores)             \
  at += 1 + (words) + (stores);           \
  if (stores) store_row(at[-1].row, sum); \
  goto * at->label;
#define VARIANT(name, words, meaning, uniform, stores)  \
  Load##name : ++at;                                    \
  EACH(v, kRowVectors) a = at->row[v];                  \
  name:                                                 \
  {                                                     \
    [[maybe_unused]] constexpr bool kUniform = uniform; \
    EACH(v, kRowVectors) a = meaning;                   \
    FINISH(uniform ? 1 : words, stores)                 \
  }
#define VARIANTS(name, words, meaning)                 \
  VARIANT(name, words, meaning, false, false)          \
  VARIANT(name##AndStore, words, meaning, false, true) \
  VARIANT(name##Uniform, words, meaning, true, false)  \
  VARIANT(name##UniformAndStore, words, meaning, true, true)
  EACH_OPERATION(VARIANTS)
Dot:
  dot(at[1].row, at[2].numbers, at[3].halves[0], sum);
  FINISH(3, false)
DotAndStore:
  dot(at[1].row, at[2].numbers, at[3].halves[0], sum);
  FINISH(3, true)
Stop:
  return labels;
#undef a
#undef b
#undef c
}

void Machine::check() const {
  auto within = [](int64_t first, int64_t count, size_t size) {
    require(first >= 0 && count >= 0 && first + count <= int64_t(size));
  };
  within(late_start, 1, code.size());
  require(code.back().code == kStop);
  for (const auto& list : {inputs, outputs})
    for (int row : list) within(row, 1, rows.size());
  for (const Instruction& it : code) {
    const int operation = it.code / 4;
    require(it.code == kStop || (operation > kStop && operation <= kDot));
    within(it.target, 1, rows.size()), within(it.first, 1, rows.size());
    if (operation == kDot) {
      require(it.third > 0 && !(it.code & kLoads));
      within(it.first, it.third, rows.size()), within(it.second, it.third, weights.size());
    } else if (operation >= kLookup) {
      within(it.second, std::max<int64_t>(it.third + int64_t(1), 32), tables.size());
      require(it.third >= 0);
    } else {
      within(it.second, 1, rows.size()), within(operation == kPair ? 0 : it.third, 1, rows.size());
    }
  }
}

std::unique_ptr<Evaluator> Machine::start() const { return std::make_unique<Registers>(*this); }

}  // namespace

std::shared_ptr<const Program> load_bytecode(Bytecode given) {
  auto machine = std::make_shared<Machine>();
  machine->code = std::move(given.code), machine->late_start = given.late_start;
  machine->rows = std::move(given.rows), machine->row_count = machine->rows.size();
  machine->weights = std::move(given.weights), machine->tables = std::move(given.tables);
  machine->inputs = std::move(given.inputs), machine->outputs = std::move(given.outputs);
  machine->check();
  return machine;
}

}  // namespace bpk::BOUNDPACK_ISA
