// HDF5 shows a filter no attributes, and nccopy and CDO do not even set a fill value. So the marks
// of missing cells are looked up in the files that the program has open.
#pragma once

#include "library.hpp"

namespace bpk::hdf5 {

// For a dataset that is being created with the filter's parameters `given`. They are the marks of
// every variable that it could be, since keeping a value too many costs next to nothing.
std::vector<double> missing_marks(const Library& library, Id datatype, bpk_dtype dtype,
                                  const Words& given);

}  // namespace bpk::hdf5
