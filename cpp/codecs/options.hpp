#pragma once

#include <cstddef>
#include <cstdint>

namespace fastchunk {

// The settings in a codec's configuration, other than its name.
struct Options {
  // Both enums have the numbers that Blosc gives to these choices.
  enum class Compressor : uint8_t { blosclz, lz4, lz4hc, snappy, zlib, zstd };
  enum class Shuffle : uint8_t { none, bytes, bits };

  size_t element_size = 1;
  size_t block_elements = 0;
  bool checksum_first = false;

  // The rest is needed only for encoding.
  int level = 0;          // for LZ4, the acceleration
  size_t block_size = 0;  // or 0 for the format's own choice
  Compressor compressor = Compressor::lz4;
  Shuffle shuffle = Shuffle::none;
  bool content_checksum = false;
};

}  // namespace fastchunk
