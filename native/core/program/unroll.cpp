#include "program/unroll.hpp"

#include <array>
#include <map>

#include "program/arithmetic.hpp"

namespace bpk::ir {
namespace {

// The node's sources are places in `made`.
Node folded(const Graph& graph, const Node& node, const std::vector<Node>& made) {
  if (!node.sources.count) return node;
  int64_t known[3] = {};
  for (int at = 0; at < node.sources.count; ++at) {
    if (made[node.sources[at]].op != Op::kConstant) return node;
    known[at] = made[node.sources[at]].number;
  }
  if (node.op != Op::kLookup)
    return {Op::kConstant, node.type, {}, fold(node.op, node.type, known[0], known[1], known[2])};
  const Numbers& entries = graph.tables[size_t(node.number)].values;
  const bool inside = uint64_t(known[0]) < entries.size();
  return {Op::kConstant, node.type, {}, inside ? entries[size_t(known[0])] : 0};
}

Unrolled only_needed(const Unrolled& all) {
  const int count = int(all.nodes.size());
  std::vector<char> needed(all.nodes.size());
  for (int place : all.outputs) needed[place] = true;
  for (int place = count - 1; place >= 0; --place)
    if (needed[place])
      for (int source : all.nodes[place].sources) needed[source] = true;

  Unrolled kept;
  std::vector<int> moved(all.nodes.size(), -1);
  auto keep = [&](int place) {
    if (moved[place] >= 0) return moved[place];
    Node node = all.nodes[place];
    for (int& source : node.sources) source = moved[source];
    kept.nodes.push_back(node), kept.ranges.push_back(all.ranges[place]);
    return moved[place] = int(kept.nodes.size()) - 1;
  };
  for (int place = 0; place < count; ++place) {
    if (!needed[place] || !all.nodes[place].sources.count) continue;
    for (int source : all.nodes[place].sources) keep(source);
    keep(place);
  }
  for (int place : all.outputs) kept.outputs.push_back(keep(place));
  return kept;
}

}  // namespace

Unrolled unroll(const Graph& graph, const Proof& proof) {
  Unrolled all;
  // A tree, since a crafted program could make a hash table slow.
  std::map<std::array<int64_t, 5>, int> places;
  std::vector<int> current(graph.nodes.size());
  execute(graph, [&](int place, int64_t trip) {
    Node node = graph.nodes[place];
    for (int& source : node.sources) source = current[source];
    if (node.op == Op::kVariable || node.op == Op::kRead) {
      current[place] = node.sources[0];
      return;
    }
    if (node.op == Op::kWrite) {
      current[graph.nodes[place].sources[0]] = node.sources[1];
      return;
    }
    node = node.op == Op::kLoop ? Node{Op::kConstant, node.type, {}, trip}
                                : folded(graph, node, all.nodes);
    const auto& [op, type, sources, number] = node;
    const auto [entry, is_new] = places.try_emplace(
        {4 * int(op) + int(type), number, sources[0], sources[1], sources[2]}, int(places.size()));
    if (is_new) {
      all.nodes.push_back(node);
      all.ranges.push_back(op == Op::kConstant ? Range{number, number} : proof.ranges[place]);
    }
    current[place] = entry->second;
  });
  for (int place : graph.outputs) all.outputs.push_back(current[place]);
  return only_needed(all);
}

}  // namespace bpk::ir
