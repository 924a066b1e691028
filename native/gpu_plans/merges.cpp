#include "merges.hpp"

namespace bpk::gpu {
namespace {

constexpr int64_t kShortLength = 5;  // below it, a neighbour may lie beyond both ends

struct Node {
  Index shape;
  int64_t room;  // a merge has that of its children, which is never less than it needs
  size_t band;   // if it has no children
  // The halves along `axis`; or the quarters along y and x, with x changing fastest.
  std::vector<size_t> children{};
  int axis = 0;
  Index skipped{};  // the merged places before its first
  bool linear = false;
};

class Tree {
 public:
  Tree(Plan& plan, std::vector<Window>& windows) : plan_(plan), windows_(windows) {}

  // Adds the nodes that make a box of a pyramid, and returns the number of the last.
  size_t add(const Pyramid& pyramid, const Box& box, size_t first_band) {
    const std::vector<Box> boxes = pyramid.windows(box);
    std::vector<size_t> pieces{add_band(first_band + pyramid.leaves().size() - 1, boxes.back())};
    for (size_t level = pyramid.levels().size(); level--;) {
      const Box &merged = boxes[level], &halved = boxes[level + 1];
      for (const Pyramid::Detail& detail : pyramid.details(level)) {
        const Box window = intersection(halved, whole(detail.shape));
        const size_t band = first_band + detail.first_band;
        pieces.push_back(detail.branch ? add(*detail.branch, window, band)
                                       : add_band(band, window));
      }
      const AxisSet axes = pyramid.levels()[level].axes;
      for (int axis : {kZ, kY, kX}) {
        if (!(axes & axis_bit(axis)) || pieces.size() == 1) continue;
        const bool planes = axis == kY && pieces.size() == 4 && fills_tiles(pieces, merged);
        const size_t count = planes ? 1 : pieces.size() / 2;
        for (size_t first = 0; first < count; ++first) {
          Node node{nodes_[pieces[first]].shape, 0, 0, {}, axis, {}, pyramid.is_linear()};
          for (size_t child = first; child < pieces.size(); child += count)
            node.children.push_back(pieces[child]), node.room += nodes_[pieces[child]].room;
          for (int its = axis; its <= axis + planes; ++its) {
            node.shape[its] = merged.shape()[its];
            node.skipped[its] = merged.start[its] - 2 * halved.start[its];
          }
          pieces[first] = nodes_.size();
          nodes_.push_back(std::move(node));
        }
        pieces.resize(count);
      }
    }
    return pieces[0];
  }

  int64_t place_root(size_t root) {
    for (int64_t& side : sides_) side = plan_.reserve(nodes_[root].room);
    return place(nodes_[root], 0, 0);
  }

 private:
  size_t add_band(size_t band, const Box& window) {
    windows_[band].box = window;
    nodes_.push_back({window.shape(), aligned(cell_count(window.shape())), band});
    return nodes_.size() - 1;
  }

  int64_t length(const std::vector<size_t>& children, int axis) const {
    return nodes_[children.front()].shape[axis] + nodes_[children.back()].shape[axis];
  }

  // Whether enough of a tile's lanes would have work.
  bool fills_tiles(const std::vector<size_t>& quarters, const Box& merged) const {
    const Index shape = merged.shape();
    return length(quarters, kY) >= kShortLength && 8 * shape[kY] >= kPlaneTileHeight &&
           2 * shape[kX] >= kPlaneTileWidth;
  }

  // A merge and its children have the same stretch, on opposite sides of the memory.
  int64_t place(const Node& node, int64_t offset, int depth) {
    const int64_t target = sides_[depth % 2] + offset;
    if (node.children.empty()) return windows_[node.band].target = target;
    Numbers places;
    for (size_t child : node.children) {
      places.push_back(place(nodes_[child], offset, depth + 1));
      offset += nodes_[child].room;
    }
    places.push_back(target);
    Task task{kLastMerge - depth, {}, 0, plan_.record(places)};
    node.children.size() == 2 ? describe_halves(node, task) : describe_quarters(node, task);
    plan_.tasks.push_back(task);
    return target;
  }

  // Records it, and returns how many runs of `size` places cover it.
  int64_t record_line(const Node& node, int axis, int64_t size) {
    plan_.record({length(node.children, axis), node.skipped[axis], node.shape[axis]});
    return ceil_div(node.skipped[axis] % 2 + node.shape[axis], size);
  }

  void describe_halves(const Node& node, Task& task) {
    int64_t outer = 1, inner = 1;
    for (int axis = 0; axis < 4; ++axis)
      if (axis != node.axis) (axis < node.axis ? outer : inner) *= node.shape[axis];
    const bool is_short = length(node.children, node.axis) < kShortLength;
    // Along rows, long runs would scatter the lanes' loads and stores.
    const int64_t pairs = inner == 1 || is_short ? 2 : 8;
    plan_.record({outer, inner});
    const int64_t runs = record_line(node, node.axis, 2 * pairs);
    task.groups = ceil_div(outer * runs * inner * pairs, kMergePairs);
    task.kernel = Code(Family::kHalves).with(pairs, inner == 1 && !is_short, is_short, node.linear);
  }

  void describe_quarters(const Node& node, Task& task) {
    task.groups = node.shape[kBatch] * node.shape[kZ] * record_line(node, kY, kPlaneTileHeight);
    task.groups *= record_line(node, kX, kPlaneTileWidth);
    task.kernel = Code(Family::kQuarters).with(node.linear);
  }

  Plan& plan_;
  std::vector<Window>& windows_;
  std::vector<Node> nodes_;
  int64_t sides_[2] = {};
};

}  // namespace

int64_t plan_merges(Plan& plan, const Pyramid& pyramid, const Box& box,
                    std::vector<Window>& windows) {
  for (const Leaf& leaf : pyramid.leaves()) windows.push_back({{}, 0, leaf.quantiser});
  Tree tree(plan, windows);
  return tree.place_root(tree.add(pyramid, box, 0));
}

}  // namespace bpk::gpu
