// A chunk's codecs, and applying or undoing them in turn.
#pragma once

#include <span>

#include "codecs/format.hpp"

namespace fastchunk {

struct Step {
  const Format* format;  // null for "auto"
  Options options;
};

// The steps are in encoding order. Bit i of a chunk's `skipped` mask says that step i was not
// applied to it.
using Chain = std::span<const Step>;
inline constexpr size_t kLongestChain = 32;

// Returns the format with this name, or null for "auto". Throws std::invalid_argument for an
// unknown name.
const Format* format_named(std::string_view name);

// These return whether several threads can decode parts of one chunk. With "auto" the answer
// depends on the chunk, so `is_divisible` also takes the chunk's stored bytes and decoded size.
bool may_be_divisible(Chain chain);
bool is_divisible(Chain chain, Input input, size_t size);

bool is_uncompressed(Chain chain);
// Returns the cost of the slowest step.
size_t decoding_cost(Chain chain);
bool can_encode(Chain chain);
// Encodes the `size` bytes that `supply` has, and returns the stored bytes. The first step takes
// them from the supply block by block.
Bytes encode_chain(Chain chain, Supply& supply, size_t size, Arena& arena, const Kernels& kernels,
                   Threads threads = {});

// Returns the size that a chunk decodes to, if that can be known without decoding it.
std::optional<size_t> stated_size(Chain chain, Input input);

struct Expected {
  size_t size;
  bool exact = true;  // otherwise the chunk may be shorter
};

// Reads one chunk as a series of blocks. The chain's later steps are first undone on the whole
// chunk, and its first step is then decoded block by block. A size that the chunk states is checked
// before its decoder is opened, and so before any memory is allocated for it.
class ChunkReader {
 public:
  ChunkReader(Chain chain, uint32_t skipped, Input input, Expected expected, uint8_t* direct,
              Arena& arena, const Kernels& kernels);

  // Returns the next block, which may end before `wanted` begins. Requires `!exhausted()`.
  Block next(Range wanted);
  // Decodes the whole chunk and returns its bytes. Call this instead of `next`, not after it.
  Bytes read_all(Arena& arena, const Kernels& kernels);

  bool exhausted() const { return exhausted_; }
  size_t position() const { return position_; }
  // Returns the decoded size. It is known at once if the caller or a header gave it exactly, and
  // otherwise only when the chunk is exhausted.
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
