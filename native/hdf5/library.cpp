#include "library.hpp"

#include <cstdlib>
#include <string>

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace bpk::hdf5 {
namespace {

constexpr int kMaxAxes = 32;
constexpr size_t kMaxWords = 256;
constexpr int kFillUndefined = 0;

// In the order of bpk_dtype.
constexpr const char* kTypeNames[] = {"IEEE_F16", "IEEE_F32", "IEEE_F64", "STD_I8",
                                      "STD_I16",  "STD_I32",  "STD_I64",  "STD_U8",
                                      "STD_U16",  "STD_U32",  "STD_U64"};

void* module_at(const void* address) {
#ifdef _WIN32
  HMODULE module = nullptr;
  GetModuleHandleExA(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      static_cast<const char*>(address), &module);
  return module;
#else
  Dl_info found;
  void* module =
      dladdr(address, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (!module) module = dlopen(nullptr, RTLD_LAZY);  // the program itself is no library to open
  if (module) dlclose(module);                       // its caller keeps it loaded
  return module;
#endif
}

}  // namespace

Library Library::at(const void* address) {
  thread_local const void* last = nullptr;
  thread_local void* module = nullptr;
  if (address != last) module = module_at(last = address);
  return Library(module);
}

Library Library::netcdf() {
#ifdef _WIN32
  return Library(GetModuleHandleA("netcdf.dll"));
#else
  return Library(dlopen(nullptr, RTLD_LAZY));
#endif
}

void* Library::find(const char* name) const {
#ifdef _WIN32
  return module_ ? reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(module_), name))
                 : nullptr;
#else
  return module_ ? dlsym(module_, name) : nullptr;
#endif
}

Library::Filter Library::first_filter(Id properties) const {
  Filter filter{0, 0, Words(kMaxWords)};
  size_t count = kMaxWords;
  filter.id = call("H5Pget_filter2", properties, 0u, &filter.flags, &count, filter.words.data(),
                   size_t(0), static_cast<char*>(nullptr), static_cast<unsigned*>(nullptr));
  filter.words.resize(std::min(count, kMaxWords));
  return filter;
}

void Library::modify_filter(Id properties, const Filter& filter) const {
  call("H5Pmodify_filter", properties, filter.id, filter.flags, filter.words.size(),
       filter.words.data());
}

Chunks Library::chunks(Id properties, Id datatype, bool any_byte) const {
  uint64_t lengths[kMaxAxes];
  const int rank = call("H5Pget_chunk", properties, kMaxAxes, lengths);
  for (int dtype = 0; dtype < BPK_BOOL; ++dtype)
    for (const bool big_endian : {false, true}) {
      const std::string name =
          std::string("H5T_") + kTypeNames[dtype] + (big_endian ? "BE_g" : "LE_g");
      const Id* standard = constant(name.c_str());  // older versions lack float16
      if (!standard || !call("H5Tequal", datatype, *standard)) continue;
      const bool is_byte = dtype == BPK_INT8 || dtype == BPK_UINT8;
      Chunks chunks{bpk_dtype(dtype), big_endian && !is_byte, {}, {lengths, lengths + rank}};
      int state;
      call("H5Pfill_value_defined", properties, &state);
      if (state != kFillUndefined)
        call("H5Pget_fill_value", properties, datatype, chunks.fill.emplace().data());
      return chunks;
    }
  if (any_byte && call<size_t>("H5Tget_size", datatype) == 1)
    return {BPK_UINT8, false, {}, {lengths, lengths + rank}};
  fail(BPK_BAD_ARGUMENT, "boundpack codes only standard floats and integers");
}

// On Windows, each module may have a heap of its own.
void* Library::allocate(size_t size) const {
  const auto own = function<void*, size_t, unsigned>("H5allocate_memory");
  void* const memory = own ? own(size, 0) : std::malloc(size);
  if (!memory) fail(BPK_NO_MEMORY, "out of memory");
  return memory;
}

void Library::release(void* memory) const {
  const auto own = function<int, void*>("H5free_memory");
  own ? void(own(memory)) : std::free(memory);
}

void Library::push_error(const char* message) const {
  using Push = int (*)(Id, const char*, const char*, unsigned, Id, Id, Id, const char*, ...);
  const auto push = reinterpret_cast<Push>(find("H5Epush2"));
  const Id *kind = constant("H5E_ERR_CLS_g"), *major = constant("H5E_PLINE_g"),
           *minor = constant("H5E_CANTFILTER_g");
  if (push && kind && major && minor)
    push(0, "boundpack", "filter", 0, *kind, *major, *minor, "%s", message);
}

}  // namespace bpk::hdf5
