// The framing that HDF5's LZ4 and bitshuffle filters share. All of it is big-endian: a 64-bit
// decoded size, a 32-bit block size, then each block after its 32-bit stored length.
#pragma once

#include "formats/format.hpp"

namespace fastchunk {

class Hdf5Blocks {
 public:
  static std::optional<size_t> stated_size(Source& source, const Options& /*options*/) {
    return source.big<uint64_t>(0);
  }

  static size_t block_size(Source& source) { return source.big<uint32_t>(8); }

  // Where block `index` is stored. Indices must not go backwards, as there is no table of offsets.
  Range find(Source& source, size_t index) {
    Range stored;
    for (; next_index_ <= index; ++next_index_) {
      const size_t length = source.big<uint32_t>(offset_);
      stored = {offset_ + 4, offset_ + 4 + length};
      source.require(stored.begin, length);
      offset_ = stored.end;
    }
    return stored;
  }

  // Where the bytes after the first `count` blocks are stored.
  size_t end_of(Source& source, size_t count) {
    if (count != 0) find(source, count - 1);
    return offset_;
  }

 private:
  size_t offset_ = 12;
  size_t next_index_ = 0;
};

}  // namespace fastchunk
