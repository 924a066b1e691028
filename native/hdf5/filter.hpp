// The HDF5 filter. The plugin and Python's module both hold it.
#pragma once

#include "library.hpp"

namespace bpk::hdf5 {

// H5Z_class2_t.
struct FilterClass {
  int version, id;
  unsigned encodes, decodes;
  const char* name;
  int (*can_apply)(Id properties, Id datatype, Id space);
  int (*set_local)(Id properties, Id datatype, Id space);
  size_t (*filter)(unsigned flags, size_t count, const unsigned* words, size_t size,
                   size_t* capacity, void** buffer);
};

extern const FilterClass kFilterClass;

constexpr unsigned kPending = 0xffffffff;  // begins a request from boundpack.hdf5

// What the program around the filter adds. Any of these may throw.
class Host {
 public:
  // netCDF does not pass a filter's messages on.
  virtual void report(const char* message) = 0;
  virtual void before_chunk() {}
  // HDF5 tells a filter nothing of a variable's attributes. The plugin looks for some; see
  // missing.hpp.
  virtual std::vector<double> marks(const Library&, Id /* datatype */, bpk_dtype, const Words&) {
    return {};
  }
  // Python may find them all. `words` are a new dataset's parameters, and `request` the words that
  // its creator has put after the settings.
  virtual Words for_new_dataset(Words words, const Words& /* request */) { return words; }
  // Likewise before a chunk is written, if there are words after its description.
  virtual Words for_chunk(Words words) { return words; }
  // The best effort fits a network, which only Python can do.
  virtual std::optional<Bytes> compress_best(const Words&, ByteSpan /* chunk */) { return {}; }

 protected:
  ~Host() = default;
};

// Each of the two defines it.
Host& host();

}  // namespace bpk::hdf5
