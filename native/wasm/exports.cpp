#include "exports.hpp"

namespace bpk::wasm {

bpk_call* call() {
  static bpk_call only{sizeof only, 1, uint64_t(2) << 30, nullptr, nullptr, {}};
  return &only;
}

std::vector<double>& results() {
  static std::vector<double> only;
  return only;
}

EXPORT(message) const char* message() { return call()->message; }
EXPORT(results) const double* result_address() { return results().data(); }
EXPORT(resultCount) size_t result_count() { return results().size(); }

}  // namespace bpk::wasm
