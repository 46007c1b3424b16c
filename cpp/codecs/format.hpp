// The interface that each format implements. Formats are defined in the files of this folder, and
// each has one row in table.cpp.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/arena.hpp"
#include "base/failure.hpp"
#include "codecs/packing.hpp"
#include "io/input.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

// Everything that is needed to decode one chunk.
struct Decoding {
  Input input;
  Options options;
  // The decoded size in bytes. If the chunk states its size, this has been checked against it.
  // Otherwise this is an upper bound.
  size_t size;
  // If not null, the final destination of the `size` decoded bytes. A decoder should write plain
  // (unshuffled) output there instead of to scratch memory.
  uint8_t* direct;
  Arena& arena;
  const Kernels& kernels;

  [[noreturn]] void overflow() const {
    damaged("decodes to more than the ", size, " bytes expected");
  }
};

class Decoder {
 public:
  explicit Decoder(const Decoding& decoding) : decoding_(decoding) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Returns the next block, which is valid until the next call. Blocks that end before `wanted` may
  // be skipped.
  virtual Block next(Range wanted) = 0;

  // True if decoding must continue in order to verify the blocks returned so far, even if the
  // caller wants no more data.
  virtual bool unfinished() const { return false; }

  // Returns a size at any multiple of which decoding can start, or 0 if decoding can start only at
  // the beginning.
  virtual size_t granule() const { return 0; }

  // True if this decoder may have more blocks to return after `unfinished` becomes false. It does
  // not say whether any remain, so the caller must also check for the end of the chunk.
  virtual bool can_go_on() const { return granule() != 0; }

 protected:
  // Returns the memory to decode a block of plain bytes into. No block is longer than `largest`.
  uint8_t* room_for(Range block, size_t largest) {
    return decoding_.direct != nullptr ? decoding_.direct + block.begin : scratch(largest);
  }

  // Returns scratch memory, which is allocated on the first call and then reused. `size` must
  // therefore never exceed that of the first call.
  uint8_t* scratch(size_t size) {
    if (scratch_ == nullptr) scratch_ = decoding_.arena.take(size);
    return scratch_;
  }

  Decoding decoding_;

 private:
  uint8_t* scratch_ = nullptr;
};

template <class Derived>
std::unique_ptr<Decoder> open_as(const Decoding& decoding) {
  return std::make_unique<Derived>(decoding);
}

struct Format {
  std::string_view name;
  std::unique_ptr<Decoder> (*open)(const Decoding& decoding);
  // Encodes a chunk and returns the stored bytes, which are in the arena or in the supply's memory.
  // This is null for a read-only format.
  Bytes (*encode)(const Packing& packing) = nullptr;

  // Returns the decoded size, if this chunk states it.
  std::optional<size_t> (*stated_size)(Input& input, const Options& options) = nullptr;
  // True if a chunk looks like this format. Only formats that have this test take part in "auto".
  bool (*recognises)(Input& input) = nullptr;
  // This is a weaker test than `recognises`. It serves only to suggest the format in an error.
  bool (*resembles)(Input& input) = nullptr;
  // The bytes that a format adds to the data. It is set only for formats that do not compress.
  std::optional<size_t> overhead = std::nullopt;
  // The maximum ratio of stored size to decoded size. It is set for formats whose options can make
  // a chunk much larger than its data. It limits the decoded size that is accepted from the next
  // compressor in a chain.
  size_t most_expansion = 1;
  // True if threads can decode parts of one chunk without repeating each other's work.
  bool divisible = false;
  // True if a block is found only by going through all the blocks before it.
  bool has_linked_blocks = false;
  // Decoding takes roughly this many times as long as it does for LZ4.
  size_t cost = 1;
};

std::span<const Format* const> all_formats();

// Returns the format that a chunk's header matches, and throws if none or several match. The one
// exception is that if lz4 and another format both match, and the size that lz4 would state differs
// from `expected_size`, the other format is returned.
const Format& recognise(Input& input, std::optional<size_t> expected_size);

}  // namespace fastchunk
