#include "decode/grouping.hpp"

#include <functional>
#include <numeric>

#include "decode/block_selection.hpp"

namespace bpk {
namespace {

constexpr double kBoxCost = 3000, kBandCost = 1000;
constexpr double kBlockCost = 3;  // for each cell of a block that no member needs
constexpr int64_t kRowMargin = 16, kLevelMargin = 12, kSplitMargin = 4;
// So many cells cost no more than it does to weigh a member's other groups.
constexpr double kCellsToWeigh = 128;

int64_t span_of(const Side& side) { return (side.count - 1) * side.step + 1; }
uint64_t twice_middle(const Side& side) {
  return 2 * uint64_t(side.start) + uint64_t(span_of(side));
}

// Halves the selections again and again, and undoes that where it does not pay.
class Grouper {
 public:
  using Members = std::vector<size_t>;
  // It makes a new selection at the end.
  using Cut = std::function<void(size_t number, size_t axis, int64_t at)>;

  Grouper(const Selections& selections, const BoxCosts& costs, Cut cut)
      : selections_(selections), costs_(costs), cut_(std::move(cut)), rank_(selections.rank()) {}

  std::vector<Group> groups() && {
    Members all(selections_.size());
    std::iota(all.begin(), all.end(), size_t(0));
    if (!all.empty()) add(std::move(all));
    return std::move(groups_);
  }

 private:
  struct Price {
    double work, reached;  // and the cells of its blocks
  };

  Price add(Members members) {
    Region box = around(members);
    if (members.size() == 1) {
      const Side* sides = selections_.sides(members[0]);
      groups_.push_back({box, std::move(members)});
      return {costs_.each + cells(box, costs_.margin, sides), cells(box, costs_.reach, sides)};
    }
    const bool fits = cell_count(box.shape) <= costs_.most_cells;
    Price joined{costs_.each + cells(box, costs_.margin), cells(box, costs_.reach)};
    const size_t before = groups_.size();
    if (!fits || joined.work > kCellsToWeigh * double(members.size())) {
      if (!fits && cut_) cut_longest(members, box);
      auto [first, second] = halves(members);
      if (!fits) members = Members();
      const Price a = add(std::move(first)), b = add(std::move(second));
      const Price apart{a.work + b.work, std::min(a.reached + b.reached, joined.reached)};
      joined.work += kBlockCost * (joined.reached - apart.reached);
      if (!fits || apart.work < joined.work) return apart;
    }
    groups_.resize(before);
    groups_.push_back({std::move(box), std::move(members)});
    return joined;
  }

  Region around(const Members& members) const {
    Region box{Shape(rank_), Shape(rank_)};
    for (size_t axis = 0; axis < rank_; ++axis) {
      int64_t start = INT64_MAX, stop = 0;
      for (size_t member : members) {
        const Side& side = selections_.sides(member)[axis];
        start = std::min(start, side.start), stop = std::max(stop, side.start + span_of(side));
      }
      box.start[axis] = start, box.shape[axis] = stop - start;
    }
    return box;
  }

  // A lone selection's `sides` skip its wide gaps.
  double cells(const Region& box, const Shape& extra, const Side* sides = nullptr) const {
    double product = 1;
    for (size_t axis = 0; axis < rank_; ++axis) {
      double length =
          std::min(double(box.shape[axis]) + double(extra[axis]), double(costs_.shape[axis]));
      if (sides) length = std::min(length, double(sides[axis].count) * double(1 + extra[axis]));
      product *= length;
    }
    return product;
  }

  // In blocks, and of equals the first.
  template <class Length>
  size_t longest_axis(Length length) const {
    size_t longest = 0;
    double most = 0;
    for (size_t axis = 0; axis < rank_; ++axis)
      if (const double its = double(length(axis)) / double(1 + costs_.reach[axis]); its > most)
        longest = axis, most = its;
    return longest;
  }

  // Those that span more than half of the box would keep both of its halves as large.
  void cut_longest(Members& members, const Region& box) {
    const size_t axis = longest_axis([&](size_t it) { return box.shape[it] - 1; });
    const int64_t half = box.shape[axis] / 2, block = 1 + costs_.reach[axis];
    int64_t at = box.start[axis] + half;
    if (half >= block) at = (at + block / 2) / block * block;
    for (size_t place = 0, count = members.size(); place < count; ++place) {
      const Side side = selections_.sides(members[place])[axis];
      if (span_of(side) <= half || at <= side.start || at >= side.start + span_of(side)) continue;
      cut_(members[place], axis, at);
      members.push_back(selections_.size() - 1);
    }
  }

  // Across the middle of the axis along which they are spread the widest. Neither is empty.
  std::pair<Members, Members> halves(const Members& members) const {
    const auto middle = [this](size_t member, size_t axis) {
      return twice_middle(selections_.sides(member)[axis]);
    };
    std::array<uint64_t, BPK_MAX_RANK> lows, spreads;
    for (size_t axis = 0; axis < rank_; ++axis) {
      uint64_t low = UINT64_MAX, high = 0;
      for (size_t member : members)
        low = std::min(low, middle(member, axis)), high = std::max(high, middle(member, axis));
      lows[axis] = low, spreads[axis] = high - low;
    }
    const size_t axis = longest_axis([&](size_t it) { return spreads[it]; });
    std::pair<Members, Members> found;
    for (size_t place = 0; place < members.size(); ++place) {
      const bool is_first = rank_ && spreads[axis]
                                ? middle(members[place], axis) - lows[axis] <= spreads[axis] / 2
                                : 2 * place < members.size();
      (is_first ? found.first : found.second).push_back(members[place]);
    }
    return found;
  }

  const Selections& selections_;
  const BoxCosts& costs_;
  const Cut cut_;
  const size_t rank_;
  std::vector<Group> groups_;
};

// How far so many cells along each of the four axes go along the part's own.
Shape on_part_axes(const AxisMap& axes, Index cells) {
  Shape lengths(axes.roles.size());
  for (size_t axis = lengths.size(); axis--;) {
    int64_t& its = cells[size_t(axes.roles[axis])];
    lengths[axis] = its, its /= axes.part_shape[axis];
  }
  return lengths;
}

}  // namespace

BoxCosts BoxCosts::of(const CodedPart& part, const Shape& shape, int64_t most_cells) {
  Index blocks = bpk::reach(part), margin{0, 0, 0, kRowMargin};
  for (int64_t& length : blocks) --length;
  if (part.pyramid) {
    const Level& level = part.pyramid->levels()[0];
    for (int axis : {kZ, kY, kX}) margin[axis] += level.axes & axis_bit(axis) ? kLevelMargin : 0;
    margin[kZ] += kSplitMargin * level.z_splits;
  } else if (part.special) {
    margin = blocks;  // see decoded_window
  }
  return {shape, on_part_axes(part.axes, margin), on_part_axes(part.axes, blocks),
          kBoxCost + kBandCost * double(part.values.bands.size()), most_cells};
}

std::vector<Group> group(const Selections& selections, const BoxCosts& costs) {
  return Grouper(selections, costs, {}).groups();
}

std::vector<Group> cut_and_group(Selections& selections, const BoxCosts& costs, Budget budget) {
  const auto cut = [&](size_t number, size_t axis, int64_t at) {
    budget.hold_part_to(selections.bytes_for(2 * int64_t(selections.size())));
    selections.cut(number, axis, at);
  };
  return Grouper(selections, costs, cut).groups();
}

}  // namespace bpk
