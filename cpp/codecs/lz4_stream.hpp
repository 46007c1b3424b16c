// Decoding of raw LZ4 blocks, which every LZ4 container holds.
#pragma once

#include <optional>

#include "codecs/format.hpp"

namespace fastchunk {

// Decodes one LZ4 block incrementally, and can pause after any byte of output. Even for corrupt
// input, it reads only the range `stored`, and touches only the memory passed to `decode`.
class Lz4Stream {
 public:
  // The block lies at `stored` in the input, and decodes to at most `capacity` bytes.
  Lz4Stream(Range stored, size_t capacity) : stored_(stored), capacity_(capacity) {}

  // Fills `room` unless the block ends first, and returns the bytes decoded. Matches may copy from
  // the `history` bytes before `room`. The rest of `room` may be overwritten.
  size_t decode(Input& input, std::span<uint8_t> room, size_t history, const Kernels& kernels);

  bool finished() const { return step_ == Step::finished; }
  void require_size(size_t expected) const;

 private:
  enum class Step : uint8_t { token, literals, match, finished };

  size_t take_byte(Input& input);
  size_t take_length(Input& input, size_t nibble);
  void start_literals(Input& input);
  void start_match(Input& input, size_t history);

  Range stored_;  // what is still to be read
  size_t capacity_;
  size_t promised_ = 0;  // decoded so far, plus `pending_`
  size_t pending_ = 0;   // bytes remaining in the current literal run or match
  size_t token_ = 0;
  size_t offset_ = 0;
  Step step_ = Step::token;
};

// The memory that streams are decoded into. It is the destination itself if possible. Otherwise it
// is a sliding buffer that is small enough to stay in cache, and that keeps the last 64 KiB of
// output because matches can refer that far back.
class Lz4Window {
 public:
  explicit Lz4Window(const Decoding& decoding);

  // Returns room for the next block, of at most `most` bytes.
  std::span<uint8_t> room(size_t most = SIZE_MAX);
  // Returns the first `count` bytes of the room, which the caller has decoded, as a block.
  Block commit(size_t count);
  Block decode(Lz4Stream& stream, Decoding& decoding);

  size_t position() const { return position_; }
  void forget_history() { history_ = 0; }
  void seek(size_t position);

 private:
  size_t size_;
  size_t block_size_;
  bool direct_;
  std::span<uint8_t> buffer_;
  size_t filled_ = 0;
  size_t history_ = 0;
  size_t position_ = 0;  // in the decoded chunk
};

// Decodes a block that must fill `out` exactly.
void decode_lz4(Bytes stored, std::span<uint8_t> out, const Kernels& kernels);

// If the block is liblz4's encoding of one byte repeated `size` times, returns that byte.
std::optional<uint8_t> lz4_constant(Bytes stored, size_t size);

}  // namespace fastchunk
