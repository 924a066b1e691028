// The few functions of HDF5 that the filter needs, from whichever copy of it has called.
//
// A process may hold several, as h5py and netCDF4 each bring their own, so none is linked.
#pragma once

#include "hdf5/parameters.hpp"

namespace bpk::hdf5 {

using Id = int64_t;  // hid_t, from HDF5 1.10 on

class Library {
 public:
  // Of the module that holds this address of code.
  static Library at(const void* address);

  struct Filter {
    int id;
    unsigned flags;
    Words words;
  };
  Filter first_filter(Id properties) const;
  void modify_filter(Id properties, const Filter& filter) const;
  Chunks chunks(Id properties, Id datatype) const;

  // A program may have HDF5 built in, with no symbols. Reading needs none, so these then do
  // without.
  void* allocate(size_t size) const;
  void release(void* memory) const;
  void push_error(const char* message) const;

 private:
  explicit Library(void* module) : module_(module) {}
  void* find(const char* name) const;
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const;

  void* module_;
};

}  // namespace bpk::hdf5
