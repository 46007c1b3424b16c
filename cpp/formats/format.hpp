// What a format provides. Each has its own file, and one row in table.cpp.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/arena.hpp"
#include "base/failure.hpp"
#include "base/source.hpp"
#include "formats/block.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

// What a codec's configuration can add to its name.
struct Options {
  size_t element_size = 1;
  size_t block_elements = 0;
  bool checksum_first = false;
};

// Everything that is needed to decode one chunk.
struct Request {
  Source source;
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
  explicit Decoder(const Request& request) : request_(request) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // The next block, valid until the next call. Blocks that end before `wanted` may be skipped.
  virtual Block next(Range wanted) = 0;

  // Whether decoding must go on, wanted or not, for the blocks so far to be known as sound.
  virtual bool unfinished() const { return false; }

  // Decoding can start at any multiple of this. Zero if it can start only at the beginning.
  virtual size_t granule() const { return 0; }

 protected:
  // Where a block of plain bytes, of at most `largest`, should be decoded.
  uint8_t* room_for(Range block, size_t largest) {
    return request_.direct != nullptr ? request_.direct + block.begin : scratch(largest);
  }

  // The same memory on every call, so `size` must not grow.
  uint8_t* scratch(size_t size) {
    if (scratch_ == nullptr) scratch_ = request_.arena.take(size);
    return scratch_;
  }

  Request request_;

 private:
  uint8_t* scratch_ = nullptr;
};

template <class Derived>
std::unique_ptr<Decoder> open_as(const Request& request) {
  return std::make_unique<Derived>(request);
}

struct Format {
  std::string_view name;
  std::unique_ptr<Decoder> (*open)(const Request& request);

  // The decoded size, if this chunk states it.
  std::optional<size_t> (*stated_size)(Source& source, const Options& options) = nullptr;
  // Whether a chunk looks like this format. Formats that have this take part in "auto".
  bool (*recognises)(Source& source) = nullptr;
  // For formats that do not compress: stored size less decoded size.
  std::optional<size_t> overhead = std::nullopt;
  // Whether threads can decode parts of one chunk without repeating each other's work.
  bool divisible = false;
};

std::span<const Format* const> all_formats();

// The format that a chunk's header describes. Throws unless there is exactly one; a size that is
// known to be expected settles a tie.
const Format& recognise(Source& source, std::optional<size_t> expected_size);

}  // namespace fastchunk
