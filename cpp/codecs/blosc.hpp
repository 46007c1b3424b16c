// The layout that chunks of Blosc 1 and 2 share: a header, a table of offsets, and blocks that are
// shuffled and compressed one by one. A block is one stream, or one for each byte of an element.
#pragma once

#include "codecs/format.hpp"

namespace fastchunk::blosc {

inline constexpr size_t kHeaderSize = 16;
inline constexpr size_t kWord = 4;  // a block's offset, or a stream's length
inline constexpr size_t kMostStreams = 16;
inline constexpr size_t kShortestStream = 128;
inline constexpr uint8_t kBlosc1Version = 2;

enum Flag : uint8_t {
  kByteShuffle = 0x01,
  kUncompressed = 0x02,
  kBitShuffle = 0x04,
  kReserved = 0x08,
  kNeverSplit = 0x10,
};

enum class Inner : uint8_t { blosclz, lz4, snappy, zlib, zstd };

struct Header {
  uint8_t version;
  uint8_t inner_version;
  uint8_t flags;
  uint8_t element_size;
  uint32_t size;
  uint32_t block_size;
  uint32_t stored_size;

  bool has(Flag flag) const { return (flags & flag) != 0; }
  Inner inner() const { return static_cast<Inner>(flags >> 5); }
  bool is_blosc2() const { return version > kBlosc1Version; }
  size_t own_size() const { return is_blosc2() ? 2 * kHeaderSize : kHeaderSize; }

  // These return the form, and the number of streams, of a block of `length` bytes.
  Block::Form form_of(size_t length) const;
  size_t streams_in(size_t length) const;
  // Throws Failure unless the sizes make sense, for a chunk in `available` bytes.
  void check(size_t available) const;
};
static_assert(sizeof(Header) == kHeaderSize);

// Returns a decoder for the chunk's blocks. For a Blosc2 chunk, the caller must first set the
// shuffle flags in `header` as Blosc 1 would set them.
std::unique_ptr<Decoder> open_blocks(Decoding decoding, const Header& header);

Bytes encode(const Packing& packing);

}  // namespace fastchunk::blosc
