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
  // The program's netCDF. If it has none, no function is found.
  static Library netcdf();

  struct Filter {
    int id;
    unsigned flags;
    Words words;
  };
  Filter first_filter(Id properties) const;
  void modify_filter(Id properties, const Filter& filter) const;
  // With `any_byte`, characters and other types of one byte count as uint8.
  Chunks chunks(Id properties, Id datatype, bool any_byte) const;

  // A program may have HDF5 built in, with no symbols. Reading needs none, so these then do
  // without.
  void* allocate(size_t size) const;
  void release(void* memory) const;
  void push_error(const char* message) const;

  // Null if there is none of that name.
  template <class Result, class... Arguments>
  auto function(const char* name) const {
    return reinterpret_cast<Result (*)(Arguments...)>(find(name));
  }
  const Id* constant(const char* name) const { return static_cast<const Id*>(find(name)); }

  // It throws if the result is negative.
  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    const auto found = function<Result, Arguments...>(name);
    require(found, "writing needs HDF5 as a shared library, and this program has it built in");
    const Result result = found(arguments...);
    if (int64_t(result) < 0) fail(BPK_BAD_ARGUMENT, std::string(name) + " has failed");
    return result;
  }

 private:
  explicit Library(void* module) : module_(module) {}
  void* find(const char* name) const;

  void* module_;
};

}  // namespace bpk::hdf5
