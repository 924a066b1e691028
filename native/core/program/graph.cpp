// Reads a program's bytes.
#include "program/graph.hpp"

#include "program/inflate.hpp"

namespace bpk::ir {
namespace {

constexpr int64_t kMaxBytes = 1 << 20;  // once inflated
constexpr int64_t kMaxItems = 1 << 16;
constexpr int kOps = int(Op::kCast) + 1;

// Each has at most 35 bits, so that no sum of a program's numbers can overflow.
class NumberReader {
 public:
  explicit NumberReader(Bytes plain) : plain_(std::move(plain)) {}

  int64_t bytes_left() const { return int64_t(plain_.size() - position_); }

  int64_t next() {
    if (!bytes_left()) refuse("the program is cut short");
    int64_t value = 0;
    for (int shift = 0; shift <= 28 && bytes_left(); shift += 7) {
      const int64_t byte = plain_[position_++];
      value |= (byte & 127) << shift;
      if (byte < 128) return value >> 1 ^ -(value & 1);
    }
    refuse("the program holds a number that does not end");
  }

  Type type() {
    const int64_t code = next();
    if (code < 0 || code >= int(Type::kNone)) refuse("the program names an unknown type");
    return Type(code);
  }

 private:
  Bytes plain_;
  size_t position_ = 0;
};

// A place that no node can have stays one.
int as_place(int64_t number) { return int(std::clamp<int64_t>(number, -1, kMaxItems)); }

Table read_table(NumberReader& reader) {
  Table table{reader.type(), {}};
  const int64_t length = reader.next();
  if (length < 0 || length > reader.bytes_left()) refuse("the program is cut short");
  table.values.resize(size_t(length));
  int64_t last = 0;
  for (int64_t& value : table.values) value = last += reader.next();
  return table;
}

std::vector<Node> read_nodes(NumberReader& reader, int64_t count) {
  std::vector<Node> nodes;
  Numbers last(4 * 16 * kOps);  // for each form, the number and the sources of its latest node
  while (int64_t(nodes.size()) < count) {
    const int64_t form = reader.next();
    if (form < 0 || form >= 16 * kOps) refuse("the program names an unknown operation");
    int64_t* field = last.data() + 4 * form;
    Node node{Op(form / 16), Type(form / 4 % 4), {int(form % 4)}, *field += reader.next()};
    for (int& source : node.sources) source = as_place(*++field += reader.next());
    nodes.push_back(node);
  }
  return nodes;
}

}  // namespace

void refuse(const std::string& fault) { throw ProgramError(fault); }

Graph Graph::read(ByteSpan deflated) {
  NumberReader reader(inflate(deflated, kMaxBytes));
  int64_t counts[4];
  for (int64_t& count : counts) count = reader.next();
  for (int64_t count : counts)
    if (count < 0 || count > kMaxItems)
      refuse("the program has more than " + with_commas(kMaxItems) +
             " nodes, tables, inputs or outputs");
  const auto [inputs, tables, nodes, outputs] = counts;
  Graph graph;
  for (int64_t at = 0; at < inputs; ++at)
    graph.inputs.push_back({reader.type(), {reader.next(), reader.next()}});
  for (int64_t at = 0; at < tables; ++at) graph.tables.push_back(read_table(reader));
  graph.nodes = read_nodes(reader, nodes);
  for (int64_t at = 0; at < outputs; ++at) graph.outputs.push_back(as_place(reader.next()));
  if (reader.bytes_left()) refuse("the program has bytes past its end");
  return graph;
}

std::string node_name(const Graph& graph, int place) {
  // clang-format off
  static constexpr const char* kNames[kOps] = {
      "CONSTANT", "INPUT", "LOOKUP", "VARIABLE", "READ", "WRITE", "LOOP", "END",
      "ADD", "SUBTRACT", "MULTIPLY", "MULTIPLY_HIGH", "MULTIPLY_FRACTION", "DIVIDE",
      "AND", "OR", "XOR", "SHIFT_LEFT", "SHIFT_RIGHT", "MINIMUM", "MAXIMUM", "ABSOLUTE",
      "BIT_LENGTH", "BIT_COUNT", "EQUAL", "LESS", "SELECT", "CAST"};
  // clang-format on
  return "node " + std::to_string(place) + " (" + kNames[int(graph.nodes[place].op)] + ")";
}

}  // namespace bpk::ir
