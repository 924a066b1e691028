#include "base/errors.hpp"

namespace bpk {

void fail(bpk_status status, const char* what) { throw Error(status, what); }
void fail(bpk_status status, const std::string& what) { throw Error(status, what); }

std::string with_commas(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t at = text.size(); at > 3;) text.insert(at -= 3, ",");
  return text;
}

}  // namespace bpk
