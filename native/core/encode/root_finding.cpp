#include "encode/root_finding.hpp"

#include <algorithm>
#include <cmath>

#include "encode/arithmetic.hpp"

namespace bpk {
namespace {

constexpr int kExtraTrials = 64;     // for as long as no setting has been good
constexpr double kMaxMove = 0x1p40;  // beyond all limits

}  // namespace

double size_of_setting(int64_t setting) {
  setting = std::clamp(setting, -1074 * kOctave, 1024 * kOctave - 1);
  const int64_t rest = setting & (kOctave - 1);
  return std::ldexp(1 + double(rest) / kOctave, int((setting - rest) / kOctave));
}

int64_t setting_of_size(double size) {
  int exponent;
  const double mantissa = std::frexp(size, &exponent);
  return (exponent - 1) * kOctave + int64_t((2 * mantissa - 1) * kOctave);
}

RootFinder::RootFinder(int64_t start, int64_t lowest, int64_t highest, double enough, int trials,
                       double slope)
    : setting_(std::min(std::max(start, lowest), highest)),
      lowest_(lowest),
      highest_(highest),
      enough_(enough),
      slope_(slope),
      trials_(trials) {}

void RootFinder::report(double load) {
  const double excess = rough_log2(std::clamp(load, 1.0 / 16, 1e9)) - rough_log2((1 + enough_) / 2);
  (load <= 1 ? good_ : bad_) = setting_;
  ++made_;
  done_ = (good_ && ((enough_ <= load && load <= 1) || made_ >= trials_ || good_ == highest_)) ||
          bad_ == (good_ ? *good_ + 1 : lowest_) || made_ == trials_ + kExtraTrials;
  if (done_) return;

  if (made_ > 1 && setting_ != last_setting_) {
    const double seen = (excess - last_excess_) * kOctave / double(setting_ - last_setting_);
    slope_ = std::max(seen, slope_ / 4);
  }
  last_setting_ = setting_, last_excess_ = excess;
  const int64_t move = std::llrint(std::clamp(excess / slope_ * kOctave, -kMaxMove, kMaxMove));
  setting_ -= move ? move : load > 1 ? 1 : -1;
  if (good_ && bad_ && !(*good_ < setting_ && setting_ < *bad_)) setting_ = (*good_ + *bad_) >> 1;
  setting_ = std::min(std::max(setting_, lowest_), highest_);
}

}  // namespace bpk
