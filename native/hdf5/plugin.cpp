// What HDF5 looks for in the libraries on HDF5_PLUGIN_PATH.
#include <cstdio>

#include "filter.hpp"
#include "missing.hpp"

bpk::hdf5::Host& bpk::hdf5::host() {
  static struct : Host {
    void report(const char* message) override { std::fprintf(stderr, "%s\n", message); }
    std::vector<double> marks(const Library& library, Id datatype, bpk_dtype dtype,
                              const Words& given) override {
      return missing_marks(library, datatype, dtype, given);
    }
  } program;
  return program;
}

extern "C" {

BPK_API int H5PLget_plugin_type(void) { return 0; }  // a filter
BPK_API const void* H5PLget_plugin_info(void) { return &bpk::hdf5::kFilterClass; }
}
