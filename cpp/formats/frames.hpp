// What LZ4 frames and zstd frames share: either may be mixed with skippable frames.
#pragma once

#include "base/source.hpp"

namespace fastchunk {

// The offset of the first frame, from `offset` on, that is not skippable.
inline size_t skip_skippable(Source& source, size_t offset) {
  constexpr size_t kHeaderSize = 8;
  while (source.size() - offset >= kHeaderSize &&
         (source.little<uint32_t>(offset) & ~0xFU) == 0x184D2A50) {
    const size_t length = kHeaderSize + source.little<uint32_t>(offset + 4);
    if (length > source.size() - offset) break;
    offset += length;
  }
  return offset;
}

inline bool first_frame_is(Source& source, uint32_t magic) {
  const size_t offset = skip_skippable(source, 0);
  return source.size() - offset >= sizeof magic && source.little<uint32_t>(offset) == magic;
}

}  // namespace fastchunk
