#include "decode/left_out.hpp"

#include "decode/box_decoder.hpp"

namespace bpk {
namespace {

// A part that did not compress has no classes, whatever was kept.
const Values kUsualFills = {-999, -9999, -99999, 1e20, -1e20, 1e30, -1e30, 1e36, 0x1.ep122};
constexpr double kZeroGap = 8;  // times the others' range, as when the encoder finds a fill

template <class Cell, class ValueOf>
void mark_cells(const LeftOut& left_out, const Cell* __restrict cells, uint8_t* __restrict marks,
                int64_t count, bool is_time, bool by_class, ValueOf value_of) {
  using Value = decltype(value_of(*cells));
  const auto mark_missing = [=](auto holds) {
    for (int64_t n = 0; n < count; ++n)
      marks[n] = holds(cells[n]) & (marks[n] != kTransparentMark) ? kMissingMark : marks[n];
  };
  if constexpr (std::is_same_v<Cell, int64_t>) {
    if (is_time) mark_missing([](Cell it) { return it == INT64_MIN; });
  } else if constexpr (std::is_floating_point_v<Value>) {
    mark_missing([=](Cell it) { return value_of(it) - value_of(it) != 0; });
  }
  for (const double value : left_out.missing)
    mark_missing([=, wanted = Value(value)](Cell it) { return value_of(it) == wanted; });
  const uint8_t candidate = by_class ? kClassMark : 0;
  for (const double value : left_out.apart)
    for (int64_t n = 0; n < count; ++n)
      marks[n] =
          (value_of(cells[n]) == Value(value)) & (marks[n] == candidate) ? kApartMark : marks[n];
  if (by_class)
    for (int64_t n = 0; n < count; ++n) marks[n] &= uint8_t(~kClassMark);
}

bool has_class_of_zeros(const CodedPart& part) {
  if (!part.special) return false;
  const SpecialCells& special = *part.special;
  for (size_t place = special.first_is_mask; place < special.palette.size(); ++place)
    if (int(place) + 1 != special.transparent && !part.grid.to_double(special.palette[place]))
      return true;
  return false;
}

}  // namespace

Values held_by(CellType type, const Values& values) {
  Values held;
  for (double value : values) {
    if (type.is_float())
      value = type.to_double(type.nearest_float(value));
    else if (value != std::floor(value) || value < type.to_double(type.at_order(0)) ||
             value > type.to_double(type.at_order(type.all_bits())))
      continue;
    if (std::isfinite(value) && !is_among(held, value)) held.push_back(value);
  }
  return held;
}

Values values_apart(const Header& header, const CodedPart* coded) {
  const CellType type = header.type();
  if (!coded) return held_by(type, kUsualFills);
  const double low = type.to_double(coded->grid.lowest), high = type.to_double(coded->grid.highest);
  const bool has_range = !coded->progression && !(coded->point_offsets && low == high);
  const bool is_constant = has_range && low == high;
  Values apart;
  // With nothing to compare its one value with, the encoder could not have found it to be a fill.
  // Beside zeros, which are averaged, it is the other half of a map such as a land mask.
  if (is_constant && low && !coded->patches && !coded->errors.largest &&
      (!has_class_of_zeros(*coded) || is_among(held_by(type, kUsualFills), low)))
    apart.push_back(low);
  if (!coded->special) return apart;

  const SpecialCells& special = *coded->special;
  for (size_t place = special.first_is_mask; place < special.palette.size(); ++place) {
    const double value = type.to_double(special.palette[place]);
    if (!std::isfinite(value) || int(place) + 1 == special.transparent) continue;
    // The encoder also makes classes of data: of zeros, of the ends of the range, and of cells that
    // are not masked but equal the mask's fill value.
    const bool is_inside = low <= value && value <= high;
    const bool is_data =
        value ? has_range && is_inside &&
                    (value == low || value == high || special.palette[place] == header.fill)
              : !has_range || is_constant || std::max(low, -high) <= kZeroGap * (high - low);
    if (!is_data && !is_among(apart, value)) apart.push_back(value);
  }
  return apart;
}

void LeftOut::mark(CellType type, bool is_time, const void* cells, uint8_t* marks, int64_t count,
                   bool by_class, Workers& workers) const {
  constexpr int64_t kPiece = kTaskCells / 8;
  workers.each(ceil_div(count, kPiece), [&](int64_t piece) {
    const int64_t first = piece * kPiece;
    const auto mark_as = [&](auto cell, auto value_of) {
      mark_cells(*this, static_cast<const decltype(cell)*>(cells) + first, marks + first,
                 std::min(kPiece, count - first), is_time, by_class, value_of);
    };
    const auto plain = [&](auto cell) { mark_as(cell, [](auto it) { return it; }); };
    const auto wide = [&](auto cell) { mark_as(cell, [](auto it) { return double(it); }); };
    const bool is_signed = type.kind == 'i';
    if (type.is_float() && type.size == 2)
      mark_as(uint16_t(), [type](uint16_t it) { return type.to_double(it); });
    else if (type.is_float())
      type.size == 4 ? plain(float()) : plain(double());
    else if (type.size == 8)
      is_signed ? wide(int64_t()) : wide(uint64_t());
    else if (type.size == 4)
      is_signed ? plain(int32_t()) : plain(uint32_t());
    else if (type.size == 2)
      is_signed ? plain(int16_t()) : plain(uint16_t());
    else
      is_signed ? plain(int8_t()) : plain(uint8_t());
  });
}

}  // namespace bpk
