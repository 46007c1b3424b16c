// The framing that HDF5's LZ4 and bitshuffle filters share. All of it is big-endian: a 64-bit
// decoded size, a 32-bit block size, then each block after its 32-bit stored length.
#pragma once

#include "codecs/format.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk {

class Hdf5Blocks {
 public:
  static constexpr size_t kHeaderSize = 12;

  // Writes the header, the first `blocked` bytes as compressed blocks, and then the remaining bytes
  // uncompressed. `compress(range, room)` compresses one block and returns its stored length.
  template <class Compress>
  static Bytes encode(const Packing& packing, size_t blocked, size_t block_size,
                      const Compress& compress) {
    const size_t most = upstream::most_compressed(std::min(block_size, blocked));
    const Range rest{blocked, packing.size};
    uint8_t* out =
        packing.arena.take(kHeaderSize + divide_up(blocked, block_size) * (4 + most) + rest.size());
    put_big_endian<uint64_t>(out, packing.size);
    put_big_endian<uint32_t>(out + 8, block_size);
    size_t end = kHeaderSize;
    for (size_t begin = 0; begin < blocked; begin += block_size) {
      const size_t length = compress(Range{begin, std::min(begin + block_size, blocked)},
                                     std::span(out + end + 4, most));
      put_big_endian<uint32_t>(out + end, length);
      end += 4 + length;
    }
    packing.copy(rest, out + end);
    return {out, end + rest.size()};
  }

  static std::optional<size_t> stated_size(Input& input, const Options& /*options*/) {
    return input.big<uint64_t>(0);
  }

  static bool resembles(Input& input) {
    return input.size() > 16 && input.big<uint32_t>(0) == 0 && input.big<uint32_t>(4) != 0 &&
           input.big<uint32_t>(12) <= input.size() - 16;
  }

  static size_t block_size(Input& input) { return input.big<uint32_t>(8); }

  // Returns where block `index` is stored. There is no table of offsets, so this scans forward from
  // the previous block, and `index` must increase from call to call.
  Range find(Input& input, size_t index) {
    Range stored;
    for (; next_index_ <= index; ++next_index_) {
      const size_t length = input.big<uint32_t>(offset_);
      stored = {offset_ + 4, offset_ + 4 + length};
      input.require(stored.begin, length);
      offset_ = stored.end;
    }
    return stored;
  }

  // Returns the offset of the stored bytes that follow the first `count` blocks.
  size_t end_of(Input& input, size_t count) {
    if (count != 0) find(input, count - 1);
    return offset_;
  }

 private:
  size_t offset_ = kHeaderSize;
  size_t next_index_ = 0;
};

}  // namespace fastchunk
