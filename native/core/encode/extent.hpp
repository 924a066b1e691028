// The range of an array's values, which range_error and psnr are measured against.
#pragma once

#include "encode/part_statistics.hpp"

namespace bpk {

// Of the finite values that are not kept, masked or a fill.
// What looks like a fill in one part may be data beside another's, so it stays in doubt.
struct Extent {
  std::vector<Number> bulk;      // the ends of what is surely data, or nothing
  std::vector<Number> doubtful;  // sorted; there is no limit to their number

  static Extent of(PartStatistics& statistics);
  // That of two parts.
  Extent joined(const Extent& other) const;

  // The lowest and highest value, or nothing.
  std::vector<Number> ends() const;
  Exact width() const;
  // The absolute error that a range_error comes to, or the RMSE of a psnr.
  double resolve(bpk_mode mode, double bound) const;
};

// Of a range_error or a psnr.
Exact share_of_range(bpk_mode mode, double bound);

}  // namespace bpk
