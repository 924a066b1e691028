#include "encode/device.hpp"

namespace bpk {

void copy_between(Cells<const void> from, Cells<void> to, int cell_bytes) {
  if (Device* const device = from.device ? from.device : to.device)
    device->copy(Strided::of(from, cell_bytes), to.data, to.device);
  else
    copy_cells(from, to, cell_bytes);
}

}  // namespace bpk
