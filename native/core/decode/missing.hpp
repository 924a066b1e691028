// Which cells an overview leaves out.
#pragma once

#include "base/workers.hpp"
#include "format/part.hpp"

namespace bpk {

using Patterns = std::vector<uint64_t>;

inline bool is_listed_in(const Patterns& patterns, uint64_t pattern) {
  return std::find(patterns.begin(), patterns.end(), pattern) != patterns.end();
}

// The finite values that stand for a missing cell in a part, which is `coded` unless that is null.
// A class may as well hold zeros, a threshold or a frequent extreme, so its value must tell.
// `offsets` are the part's point offsets.
Patterns fill_values(const Header& header, const CodedPart* coded, const Patterns& offsets);
// Whether that depends on the offsets.
bool fills_need_offsets(const CodedPart& part);

// Sets a mark that is 0 to 1 where the cell is not finite, or holds one of the `fills`.
void mark_missing(CellType type, const void* cells, const Patterns& fills, uint8_t* marks,
                  int64_t count, Workers& workers);

}  // namespace bpk
