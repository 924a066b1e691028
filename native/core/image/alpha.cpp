#include "image/alpha.hpp"

#include "decode/reads.hpp"
#include "image/entries.hpp"

namespace bpk::image {

void check_alpha(ByteSpan alpha, Size image) {
  const Header header = Header::read(alpha);
  expect(header.dtype == BPK_UINT8 && header.shape == Shape{image.height, image.width} &&
             header.mode == BPK_LOSSLESS && !header.fill && !header.model,
         "the alpha is not a plain, lossless array of bytes of the image's size");
}

void decode_alpha(const Stream& stream, Crop crop, Cells<uint8_t> out, Budget budget,
                  Workers& workers) {
  if (stream.alpha_entries.most)
    return decode_entries(stream, stream.alpha_entries, crop, out, workers);
  bpk_stream array(stream.alpha_array, stream.alpha_array.size);
  const bpk_slice slices[] = {{crop.top, crop.size.height, 1}, {crop.left, crop.size.width, 1}};
  const bpk_array cells{sizeof cells, BPK_UINT8,      2,       &out.shape[1],
                        out.data,     &out.stride[1], nullptr, nullptr};
  region_read(array, Selection::of(array.header, slices, cells))->step({}, budget, workers, {});
}

}  // namespace bpk::image
