#include "program/verify.hpp"

#include "program/arithmetic.hpp"

namespace bpk::ir {
namespace {

void hold(const char* name, int64_t count, int64_t limit) {
  if (count > limit)
    refuse(std::string("the program has ") + (count == INT64_MAX ? "over " : "") +
           with_commas(count) + " " + name + ", past the limit of " + with_commas(limit));
}

void hold_sizes(const Graph& graph, const Limits& limits) {
  int64_t entries = 0, loops = 0;
  for (const Table& table : graph.tables) entries += int64_t(table.values.size());
  for (const Node& node : graph.nodes) loops += node.op == Op::kLoop;
  hold("nodes", int64_t(graph.nodes.size()), limits.nodes);
  hold("tables", int64_t(graph.tables.size()), limits.tables);
  hold("table entries", entries, limits.table_entries);
  hold("loops", loops, limits.loops);
}

int64_t held_work(const Graph& graph, const Limits& limits) {
  Numbers runs{1};  // how often a node runs, at each level of the loops around it
  int64_t work = 0, lookups = 0;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kEnd) {
      runs.pop_back();
      continue;
    }
    if (node.op == Op::kLoop) {
      hold("levels of loops", int64_t(runs.size()), limits.depth);
      runs.push_back(capped_product(runs.back(), node.number));
    }
    work = capped_sum(work, runs.back());
    if (node.op == Op::kLookup) lookups = capped_sum(lookups, runs.back());
  }
  hold("operations for each lane", work, limits.work);
  hold("table reads for each lane", lookups, limits.lookups);
  return work;
}

Range whole_range(const Numbers& values) {
  if (values.empty()) return {};
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  return {*low, *high};
}

Range entries_at(const Numbers& values, Range whole, Range index) {
  const int64_t length = int64_t(values.size());
  if (index.high < 0 || index.low >= length) return {};
  if (index.low < 0 || index.high >= length) return whole | Range{};
  // A loop over a table of weights meets them one by one, which keeps its sum's range tight.
  const int64_t entry = values[size_t(index.low)];
  return index.low == index.high ? Range{entry, entry} : whole;
}

[[noreturn]] void refuse_overflow(const Graph& graph, int place, Range found) {
  const bool negative_cast = graph.nodes[place].op == Op::kCast && found.low < 0;
  refuse(node_name(graph, place) + " may overflow: it reaches from " + std::to_string(found.low) +
         " to " + std::to_string(found.high) + (found.high == INT64_MAX ? " and beyond" : "") +
         (negative_cast ? "; `//` and `%` take unsigned numbers, and `>>` any" : ""));
}

// Runs the program on ranges. It has no branches, so that takes just its own work.
std::vector<Range> follow_ranges(const Graph& graph, bool wrapping) {
  std::vector<Range> tables, now(graph.nodes.size());
  std::vector<Range> ever(graph.nodes.size(), {INT64_MAX, INT64_MIN});
  for (const Table& table : graph.tables) tables.push_back(whole_range(table.values));
  execute(graph, [&](int place, int64_t trip) {
    const auto& [op, type, sources, number] = graph.nodes[place];
    Range taken[3], found;
    for (int at = 0; at < sources.count; ++at) taken[at] = now[sources[at]];
    if (op == Op::kConstant) {
      found = {number, number};
    } else if (op == Op::kLoop) {
      found = {trip, trip};
    } else if (op == Op::kInput) {
      found = graph.inputs[size_t(number)].range;
    } else if (op == Op::kLookup) {
      found = entries_at(graph.tables[size_t(number)].values, tables[size_t(number)], taken[0]);
    } else if (op == Op::kVariable || op == Op::kRead) {
      found = taken[0];
    } else if (op == Op::kWrite) {
      place = sources[0], found = taken[1];
    } else if (found = exact_range(op, taken[0], taken[1], taken[2]);
               !range_of(type).holds(found)) {
      if (!wrapping) refuse_overflow(graph, place, found);
      found = range_of(type);
    }
    now[place] = found, ever[place] = ever[place] | found;
  });
  return ever;
}

}  // namespace

Proof verify(const Graph& graph, const Limits& limits) {
  hold_sizes(graph, limits);
  check_structure(graph);
  const int64_t work = held_work(graph, limits);
  return {work, follow_ranges(graph, limits.wrapping)};
}

int64_t work_after(const Graph& graph, int input) {
  std::vector<char> depends(graph.nodes.size());
  int64_t work = 0;
  execute(graph, [&](int place, int64_t) {
    const auto& [op, type, sources, number] = graph.nodes[place];
    const bool writes = op == Op::kWrite;
    bool found = op == Op::kInput && number == input;
    for (int at = writes; at < sources.count; ++at) found |= bool(depends[sources[at]]);
    depends[writes ? sources[0] : place] = found;
    work += found;
  });
  return work;
}

}  // namespace bpk::ir
