// What a format provides. Each has its own file, and one row in table.cpp.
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
  size_t size;      // decoded bytes, already checked if the chunk states them; otherwise the most
  uint8_t* direct;  // if set, `size` bytes where plain output belongs: decode there, not in scratch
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

  // True if the blocks so far cannot be trusted until more has been decoded, even if no more is
  // wanted.
  virtual bool unfinished() const { return false; }

  // Decoding can start at any multiple of this size. It is zero if decoding can start only at the
  // beginning.
  virtual size_t granule() const { return 0; }

  // True if `next` can return further blocks, even when `unfinished` is false.
  virtual bool can_go_on() const { return granule() != 0; }

 protected:
  // Returns the memory to decode a block of plain bytes into. No block is longer than `largest`.
  uint8_t* room_for(Range block, size_t largest) {
    return decoding_.direct != nullptr ? decoding_.direct + block.begin : scratch(largest);
  }

  // Returns the same memory on every call, so `size` must not grow.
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
  // Returns the stored bytes, which lie in the arena or in the supply's memory. This is null for a
  // format that is only read.
  Bytes (*encode)(const Packing& packing) = nullptr;

  // Returns the decoded size, if this chunk states it.
  std::optional<size_t> (*stated_size)(Input& input, const Options& options) = nullptr;
  // True if a chunk looks like this format. Only formats that have this test take part in "auto".
  bool (*recognises)(Input& input) = nullptr;
  // This is a weaker test than `recognises`. It serves only to suggest the format in an error.
  bool (*resembles)(Input& input) = nullptr;
  // The bytes that a format adds to the data. It is set only for formats that do not compress.
  std::optional<size_t> overhead = std::nullopt;
  // The most stored bytes for each decoded byte, if a writer's options can make a chunk much larger
  // than its data. This bounds what the next compressor of a chain may decode to.
  size_t most_expansion = 1;
  // True if threads can decode parts of one chunk without repeating each other's work.
  bool divisible = false;
  // True if a block is found only by going through all the blocks before it.
  bool has_linked_blocks = false;
  // Decoding takes roughly this many times as long as it does for LZ4.
  size_t cost = 1;
};

std::span<const Format* const> all_formats();

// Returns the format that a chunk's header describes, and throws unless there is exactly one. If
// two formats fit, the expected size decides between them.
const Format& recognise(Input& input, std::optional<size_t> expected_size);

}  // namespace fastchunk
