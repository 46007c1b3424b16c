#pragma once

#include "base/tuning.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

// A stretch of a decoded chunk, in whatever form its decoder had it. Unshuffling is left for last,
// so that it happens in the first-level cache on the way to the destination.
struct Block {
  enum class Form : uint8_t {
    plain,
    repeated,       // `data` holds one element over and over, for a piece and an element more
    byte_shuffled,  // plane j holds byte j of every element; bytes left over follow as they are
    bit_shuffled,   // likewise, with each plane made of eight rows, one for each bit
  };
  static constexpr size_t kLargestElement = 1024;  // in a shuffled block

  Range range;  // offsets in the decoded chunk
  const uint8_t* data = nullptr;
  Form form = Form::plain;
  size_t element_size = 1;

  // Without `data`, the planes lie apart. A constant plane is only as long as `constant_size`.
  const uint8_t* const* planes = nullptr;
  uint32_t constant_planes = 0;
  size_t constant_size() const;

  bool is_shuffled() const { return form == Form::byte_shuffled || form == Form::bit_shuffled; }
  // True if the block is known to hold only zeros. This does not read all of it, so it may miss
  // that.
  bool is_known_zero() const;

  // Returns the plain bytes of `piece`. They are used where they lie if possible, and are otherwise
  // written to `stage`, which has kStageSize bytes.
  static constexpr size_t kStageSize = kLargestPiece + 16 * kLargestElement;
  const uint8_t* view(Range piece, uint8_t* stage, const Kernels& kernels) const;

  // Writes the plain bytes of `run` of a byte-shuffled block, one at a time.
  void pick(Range run, uint8_t* to) const;

  // Writes the plain bytes of the whole block at their offsets in `chunk`.
  void copy_to(uint8_t* chunk, const Kernels& kernels) const;

 private:
  size_t group_size() const { return element_size * (form == Form::bit_shuffled ? 8 : 1); }
  void unshuffle(Range part, uint8_t* out, const Kernels& kernels) const;
};

// Fills `bytes` with copies of its first `size`.
void repeat_first(size_t size, std::span<uint8_t> bytes);

}  // namespace fastchunk
