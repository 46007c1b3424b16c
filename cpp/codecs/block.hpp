#pragma once

#include "base/tuning.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

// A contiguous range of a decoded chunk, which may still be shuffled. Unshuffling is deferred, so
// that it happens in the first-level cache while the bytes are copied to the destination.
struct Block {
  enum class Form : uint8_t {
    plain,
    repeated,       // `data` repeats one element, for the length of a piece plus one element
    byte_shuffled,  // plane j holds byte j of every element; leftover bytes follow unshuffled
    bit_shuffled,   // likewise, with each plane made of eight rows, one for each bit
  };
  static constexpr size_t kLargestElement = 1024;  // in a shuffled block

  Range range;  // offsets in the decoded chunk
  const uint8_t* data = nullptr;
  Form form = Form::plain;
  size_t element_size = 1;

  // If `data` is null, `planes` points to each plane separately. Bit j of `constant_planes` is set
  // if plane j repeats one byte, and such a plane holds only `constant_size` bytes.
  const uint8_t* const* planes = nullptr;
  uint32_t constant_planes = 0;
  size_t constant_size() const;

  bool is_shuffled() const { return form == Form::byte_shuffled || form == Form::bit_shuffled; }
  // True if the block is known to hold only zeros. Only blocks in the repeated form are checked, so
  // a block of zeros in any other form gives false.
  bool is_known_zero() const;

  // Returns the plain bytes of `piece`. The result points into the block if no unshuffling is
  // needed, and otherwise into `stage`, which must have kStageSize bytes.
  static constexpr size_t kStageSize = kLargestPiece + 16 * kLargestElement;
  const uint8_t* view(Range piece, uint8_t* stage, const Kernels& kernels) const;

  // Unshuffles `run` into `to`, one byte at a time. The block must be byte-shuffled.
  void pick(Range run, uint8_t* to) const;

  // Writes the plain bytes of the whole block at their offsets in `chunk`.
  void copy_to(uint8_t* chunk, const Kernels& kernels) const;

 private:
  size_t group_size() const { return element_size * (form == Form::bit_shuffled ? 8 : 1); }
  void unshuffle(Range part, uint8_t* out, const Kernels& kernels) const;
};

// Fills `bytes` by repeating its first `size` bytes.
void repeat_first(size_t size, std::span<uint8_t> bytes);

}  // namespace fastchunk
