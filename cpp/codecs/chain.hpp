// A chunk's codecs, and applying or undoing them in turn.
#pragma once

#include <span>

#include "codecs/format.hpp"

namespace fastchunk {

struct Step {
  const Format* format;  // null for "auto"
  Options options;
};

// In encoding order. Bit i of a chunk's `skipped` mask says that step i was not applied to it.
using Chain = std::span<const Step>;
inline constexpr size_t kLongestChain = 32;

// Throws std::invalid_argument for an unknown name.
const Format* format_named(std::string_view name);

// Whether threads can share a chunk. Under "auto", only the chunk, of decoded `size`, can say.
bool may_be_divisible(Chain chain);
bool is_divisible(Chain chain, Input input, size_t size);

bool is_uncompressed(Chain chain);
// Returns the cost of the slowest step.
size_t decoding_cost(Chain chain);
bool can_encode(Chain chain);
// The stored bytes for the `size` that `supply` has. The first step takes them block by block.
Bytes encode_chain(Chain chain, Supply& supply, size_t size, Arena& arena, const Kernels& kernels,
                   Threads threads = {});

// The size that a chunk decodes to, if that can be known without decoding it.
std::optional<size_t> stated_size(Chain chain, Input input);

struct Expected {
  size_t size;
  bool exact = true;  // otherwise the chunk may be shorter
};

// One chunk as a series of blocks. The first step yields them; any others are undone beforehand,
// whole. No decoder is opened, and so nothing is allocated, until its size has been checked.
class ChunkReader {
 public:
  ChunkReader(Chain chain, uint32_t skipped, Input input, Expected expected, uint8_t* direct,
              Arena& arena, const Kernels& kernels);

  // The next block, which may end before `wanted` begins. Not to be called once `exhausted`.
  Block next(Range wanted);
  // Returns all the decoded bytes in place of the blocks.
  Bytes read_all(Arena& arena, const Kernels& kernels);

  bool exhausted() const { return exhausted_; }
  size_t position() const { return position_; }
  // Valid at once if the caller or a header gave the exact size, and otherwise once `exhausted`.
  size_t size() const { return expected_.exact ? expected_.size : position_; }
  bool unfinished() const { return decoder_->unfinished(); }
  size_t granule() const { return decoder_->granule(); }

 private:
  void open(const Step& step, Decoding decoding, bool exact);
  void check_size() const;

  Input input_;
  const Format* format_ = nullptr;
  std::unique_ptr<Decoder> decoder_;
  Expected expected_{};
  size_t position_ = 0;
  bool exhausted_ = false;
};

}  // namespace fastchunk
