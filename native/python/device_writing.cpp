// The encoder on a CUDA device, for array/gpu/encoder/.
#include <nanobind/stl/string_view.h>

#include "api/call.hpp"
#include "cuda_device.hpp"
#include "write_job.hpp"

namespace bpk {
namespace {

constexpr int64_t kSharedCopy = 1 << 21;  // bytes; more are worth a further thread

template <class T = void>
T* at_address(nb::handle address) {
  return reinterpret_cast<T*>(nb::cast<uintptr_t>(address));
}

// Values and a mask on the device, each as its address and its strides in bytes.
struct ResidentArray {
  ResidentArray(const Job& job, nb::handle pair) : array(shape_only(job.dtype, job.shape)) {
    array.data = at_address(pair[0][0]), array.strides = strides_of(pair[0], strides);
    if (pair[1].is_none()) return;
    array.mask = at_address<uint8_t>(pair[1][0]),
    array.mask_strides = strides_of(pair[1], mask_strides);
  }

  const int64_t* strides_of(nb::handle cells, Shape& kept) const {
    kept = nb::cast<Shape>(cells[1]);
    require(kept.size() == size_t(array.rank), "the strides do not match the shape");
    return kept.data();
  }

  bpk_array array;
  Shape strides, mask_strides;
};

// The queues for one call. Each of `streams` has a handle, and methods that return the addresses of
// new memory.
class DeviceWriter {
 public:
  DeviceWriter(gpu::Driver& driver, nb::object load, nb::sequence streams, int64_t slab_bytes,
               int64_t most_on_host) {
    const auto supply = [this](nb::object method) {
      return [method = kept(std::move(method))](int64_t bytes) {
        const Locked locked;
        return at_address(call_python(nb::borrow(method), bytes));
      };
    };
    const auto loader = [load = kept(std::move(load))](const gpu::KernelName& name) {
      const Locked locked;
      const nb::object it = call_python(nb::borrow(load), name.file, name.function, name.traits);
      return gpu::LoadedKernel{at_address(it[0]), nb::cast<unsigned>(it[1]),
                               nb::cast<unsigned>(it[2])};
    };
    for (nb::handle it : streams) {
      gpu::Supplies supplies{at_address(it.attr("handle")), loader, supply(it.attr("allocate")),
                             supply(it.attr("pin"))};
      queues_.push_back(
          &devices_.emplace_back(driver, std::move(supplies), slab_bytes, most_on_host));
    }
  }

  DeviceWriter(const DeviceWriter&) = delete;

  // The stream stays here, in pieces. Returns its size.
  int64_t encode(nb::handle described, nb::handle cells, bool is_resident) {
    Job job(described);
    const Whole whole(job, cells, is_resident);
    run(job.call, [&](Call& call) {
      StreamWriter writer =
          writer_for(whole.array(), &job.options, true, call.workers, queues_, is_resident);
      pieces_ = writer.finish(call.workers, call.progress), size_ = writer.size();
    });
    return size_;
  }

  nb::bytes to_bytes(int threads) {
    const auto stream = nb::steal<nb::bytes>(PyBytes_FromStringAndSize(nullptr, Py_ssize_t(size_)));
    if (!stream.is_valid()) throw nb::python_error();
    char* const target = PyBytes_AsString(stream.ptr());
    PythonCall own(size_ > kSharedCopy ? threads : 1, nb::none());
    run(own, [&](Call& call) {
      prefer_huge_pages(target, size_);
      call.workers.each(int64_t(pieces_.size()), [&](int64_t number) {
        const StreamWriter::Piece& piece = pieces_[size_t(number)];
        if (const auto& it = piece.resident)
          it.device->copy(Strided::of(it, 1), target + piece.offset, false);
      });
      for (const StreamWriter::Piece& it : pieces_)
        std::copy(it.bytes.begin(), it.bytes.end(), target + it.offset);
    });
    return stream;
  }

  void copy_to(nb::handle address) {
    char* const target = at_address<char>(address);
    PythonCall own(1, nb::none());
    run(own, [&](Call&) {
      for (const auto& [offset, bytes, resident] : pieces_)
        if (resident)
          resident.device->copy(Strided::of(resident, 1), target + offset, true);
        else
          queues_[0]->copy(Strided::dense(bytes.data(), {int64_t(bytes.size())}, 1),
                           target + offset, true);
      for (gpu::CudaDevice& it : devices_) it.wait();
    });
  }

  // With no cells, `read` is asked for them.
  uint64_t write(nb::handle described, nb::handle cells, bool is_resident, nb::handle read,
                 nb::handle file) {
    Job job(described);
    const Whole whole(job, cells, is_resident);
    std::optional<StreamWriter> writer;
    const auto step = [&](const bpk_array* part, bpk_write_request* next, bpk_call* given) {
      return attempt(job.call, given, [&](Call& call) {
        if (!writer)
          writer.emplace(
              writer_for(whole.array(), &job.options, false, call.workers, queues_, is_resident));
        const auto& wanted = writer->wanted();
        *next =
            writer->step(wanted ? checked_input(part, writer->header(), wanted->shape) : Input(),
                         call.workers, call.progress);
      });
    };
    return write_in_steps(job, step, read, file);
  }

  // Arrays that differ only in their addresses, into the rows of `out`.
  void fetch(const Numbers& addresses, const Shape& shape, const Shape& strides, int cell_bytes,
             Flat<uint8_t> out) {
    require(!addresses.empty() && shape.size() == strides.size(), "the arrays are not described");
    uint8_t* const target = sized(out, int64_t(addresses.size()) * cell_count(shape) * cell_bytes);
    const Strided window{reinterpret_cast<const uint8_t*>(addresses[0]), shape, strides, cell_bytes,
                         queues_[0]};
    Numbers shifts;
    for (const int64_t it : addresses) shifts.push_back(it - addresses[0]);
    PythonCall own(1, nb::none());
    run(own, [&](Call&) { queues_[0]->copy(window, target, false, shifts); });
  }

  // Afterwards, no kernel uses the streams' memory.
  void close() {
    const Unlocked unlocked;
    pieces_.clear(), queues_.clear(), devices_.clear();
  }

 private:
  struct Whole {
    Whole(const Job& job, nb::handle cells, bool is_resident)
        : bare(shape_only(job.dtype, job.shape)) {
      if (is_resident)
        resident.emplace(job, cells);
      else if (!cells.is_none())
        host.emplace(job.dtype, cells);
    }
    const bpk_array* array() const {
      return resident ? &resident->array : host ? &host->array : &bare;
    }

    const bpk_array bare;
    std::optional<ResidentArray> resident;
    std::optional<PythonArray> host;
  };

  // For threads that copy it without the GIL.
  nb::handle kept(nb::object object) { return objects_.emplace_back(std::move(object)); }

  template <class Work>
  static bpk_status attempt(PythonCall& own, bpk_call* given, Work work) {
    return guarded(given, [&](Call& call) {
      try {
        return work(call), BPK_OK;
      } catch (const nb::python_error&) {
        own.keep_exception();
      } catch (const gpu::DriverFailure&) {
        own.keep_exception();
      }
      return BPK_CANCELLED;
    });
  }

  template <class Work>
  static void run(PythonCall& own, Work work) {
    own.run([&](bpk_call* given) { return attempt(own, given, work); });
  }

  std::vector<nb::object> objects_;
  std::deque<gpu::CudaDevice> devices_;
  std::vector<Device*> queues_;
  std::deque<StreamWriter::Piece> pieces_;
  int64_t size_ = 0;
};

}  // namespace

void bind_device_writing(nb::module_& m) {
  nb::exception<gpu::DriverFailure>(m, "DriverFailure");
  nb::class_<gpu::Driver>(m, "Driver")
      .def("__init__",
           [](gpu::Driver* self, const std::array<uintptr_t, 5>& addresses, uintptr_t context) {
             gpu::Driver::Functions functions;
             static_assert(sizeof functions == sizeof addresses);
             std::memcpy(&functions, addresses.data(), sizeof functions);
             new (self) gpu::Driver(functions, reinterpret_cast<void*>(context));
           });
  nb::class_<DeviceWriter>(m, "DeviceWriter")
      .def(nb::init<gpu::Driver&, nb::object, nb::sequence, int64_t, int64_t>(),
           nb::keep_alive<1, 2>())
      .def("encode", &DeviceWriter::encode)
      .def("to_bytes", &DeviceWriter::to_bytes)
      .def("copy_to", &DeviceWriter::copy_to)
      .def("write", &DeviceWriter::write, "job"_a, "cells"_a.none(), "is_resident"_a,
           "read"_a.none(), "file"_a)
      .def("fetch", &DeviceWriter::fetch)
      .def("close", &DeviceWriter::close);
}

}  // namespace bpk
