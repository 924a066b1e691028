#include "missing.hpp"

namespace bpk::hdf5 {
namespace {

using Marks = std::vector<double>;

constexpr const char* kAttributes[] = {"_FillValue", "missing_value"};

struct NetcdfType {
  int number;
  double default_fill;  // which readers mask unless there is a _FillValue
};

// In the order of bpk_dtype. No double holds the defaults of 64-bit integers, but they lie so far
// from any data that they are kept anyway.
constexpr double kNone = __builtin_inf(), kFloatFill = 0x1.ep122;
constexpr NetcdfType kNetcdfTypes[] = {{0, kNone},  {5, kFloatFill},  {6, kFloatFill}, {1, -127},
                                       {3, -32767}, {4, -2147483647}, {10, kNone},     {7, 255},
                                       {8, 65535},  {9, 4294967295},  {11, kNone}};

// netCDF knows a variable's attributes before it creates the dataset.
struct NetcdfSearch {
  const Library netcdf;
  const NetcdfType type;
  const Words& given;
  std::optional<Marks> marks{};  // none until a variable matches

  template <class... Arguments>
  bool succeeds(const char* name, Arguments... arguments) const {
    const auto function = netcdf.function<int, Arguments...>(name);
    return function && !function(arguments...);
  }

  std::vector<int> listed(const char* name, int group) const {
    int count = 0;
    succeeds(name, group, &count, static_cast<int*>(nullptr));
    std::vector<int> ids(size_t(count), 0);
    if (count) succeeds(name, group, &count, ids.data());
    return ids;
  }

  bool matches(int group, int variable) const {
    int its_type;
    unsigned filter = 0;
    size_t count = 0;
    Words words(given.size());
    const auto ask = [&](unsigned* to) {
      return succeeds("nc_inq_var_filter", group, variable, &filter, &count, to);
    };
    return succeeds("nc_inq_vartype", group, variable, &its_type) && its_type == type.number &&
           ask(nullptr) && filter == BPK_HDF5_FILTER && count == words.size() &&
           ask(words.data()) && words == given;
  }

  void add_variable(int group, int variable) {
    if (!marks) marks.emplace();
    for (const char* name : kAttributes) {
      size_t count = 0;
      succeeds("nc_inq_attlen", group, variable, name, &count);
      Marks values(count);
      if (count && succeeds("nc_get_att_double", group, variable, name, values.data()))
        marks->insert(marks->end(), values.begin(), values.end());
      else if (name == kAttributes[0])
        marks->push_back(type.default_fill);
    }
  }

  void add_group(int group) {
    for (int variable : listed("nc_inq_varids", group))
      if (matches(group, variable)) add_variable(group, variable);
    for (int inner : listed("nc_inq_grps", group)) add_group(inner);
  }

  // netCDF has no list of its open files, but their ids are the multiples of 2^16.
  void add_files() {
    constexpr int kStoredInHdf5 = 2;
    const auto format_of = netcdf.function<int, int, int*, int*>("nc_inq_format_extended");
    for (int number = 1, format, mode; format_of && number < 1 << 15; ++number)
      if (!format_of(number << 16, &format, &mode) && format == kStoredInHdf5)
        add_group(number << 16);
  }
};

// An id of HDF5's, for as long as this lives.
class Opened {
 public:
  template <class... Arguments>
  Opened(const Library& library, const char* name, Arguments... arguments)
      : id(library.call<Id>(name, arguments...)), close_(library.function<int, Id>("H5Idec_ref")) {}
  Opened(const Opened&) = delete;
  ~Opened() { close_(id); }

  const Id id;

 private:
  int (*const close_)(Id);
};

void add_attribute(const Library& library, Id dataset, const char* name, Marks& marks) {
  constexpr int kLastNumericClass = 1;
  if (!library.call("H5Aexists", dataset, name)) return;
  const Opened attribute(library, "H5Aopen", dataset, name, Id(0));
  const Opened type(library, "H5Aget_type", attribute.id);
  const Opened space(library, "H5Aget_space", attribute.id);
  const size_t count = addressable(library.call<int64_t>("H5Sget_simple_extent_npoints", space.id));
  const Id* doubles = library.constant("H5T_NATIVE_DOUBLE_g");
  if (!count || !doubles || library.call("H5Tget_class", type.id) > kLastNumericClass) return;
  marks.resize(marks.size() + count);
  library.call("H5Aread", attribute.id, *doubles, &marks[marks.size() - count]);
}

// A program that copies a dataset, as h5repack does, has the original open.
Marks marks_of_open_datasets(const Library& library, Id datatype) {
  constexpr Id kAllFiles = 0x1f;
  constexpr unsigned kDatasets = 2;
  std::vector<Id> ids(size_t(library.call<ptrdiff_t>("H5Fget_obj_count", kAllFiles, kDatasets)));
  Marks marks;
  if (ids.empty()) return marks;
  library.call<ptrdiff_t>("H5Fget_obj_ids", kAllFiles, kDatasets, ids.size(), ids.data());
  for (const Id dataset : ids)
    if (library.call("H5Tequal", Opened(library, "H5Dget_type", dataset).id, datatype))
      for (const char* name : kAttributes) add_attribute(library, dataset, name, marks);
  return marks;
}

}  // namespace

Marks missing_marks(const Library& library, Id datatype, bpk_dtype dtype, const Words& given) {
  NetcdfSearch search{Library::netcdf(), kNetcdfTypes[dtype], given};
  search.add_files();
  return search.marks ? *search.marks : marks_of_open_datasets(library, datatype);
}

}  // namespace bpk::hdf5
