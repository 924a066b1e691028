#include "format/note.hpp"

#include "format/header.hpp"

namespace bpk {

Bytes with_note(ByteSpan stream, ByteSpan note) {
  Header header = Header::read(stream);
  if (!header.note.empty()) return stream.copy();
  header.note = note.copy();
  const int64_t end = Header::size_of(stream);
  Writer moved{header.to_bytes()};
  const uint64_t shift = moved.data.size() - uint64_t(end);
  Reader rest(stream.slice(end, stream.size - end), "stream");
  for (int64_t part = 1; part < header.all_parts(); ++part) moved.fixed(rest.fixed(8) + shift, 8);
  moved.bytes(rest.take(stream.size - end - rest.position()));
  return std::move(moved.data);
}

}  // namespace bpk
