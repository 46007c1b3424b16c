// What LZ4 frames and zstd frames share: either may be mixed with skippable frames.
#pragma once

#include "io/input.hpp"

namespace fastchunk {

// Returns the offset of the first frame, from `offset` on, that is not skippable.
inline size_t skip_skippable(Input& input, size_t offset) {
  constexpr size_t kHeaderSize = 8;
  while (input.size() - offset >= kHeaderSize &&
         (input.little<uint32_t>(offset) & ~0xFU) == 0x184D2A50) {
    const size_t length = kHeaderSize + input.little<uint32_t>(offset + 4);
    if (length > input.size() - offset) break;
    offset += length;
  }
  return offset;
}

inline bool first_frame_is(Input& input, uint32_t magic) {
  const size_t offset = skip_skippable(input, 0);
  return input.size() - offset >= sizeof magic && input.little<uint32_t>(offset) == magic;
}

}  // namespace fastchunk
