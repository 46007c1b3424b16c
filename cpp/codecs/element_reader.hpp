#pragma once

#include "codecs/chain.hpp"
#include "codecs/conversion.hpp"

namespace fastchunk {

// One chunk as blocks of converted elements, which is what all offsets and sizes here count.
// Without a conversion, these are the ChunkReader's own blocks.
class ElementReader {
 public:
  ElementReader(Chain chain, uint32_t skipped, const Conversion& conversion, const Input& input,
                Expected expected, uint8_t* direct, Arena& arena, const Kernels& kernels);

  // The next block, which may end before `wanted` begins. Not to be called once `exhausted`.
  Block next(Range wanted);
  bool exhausted() const { return converter_ ? ended_ : reader_.exhausted(); }
  // Decodes on if the blocks so far are not yet known to be sound. False once they are.
  bool verify_more();

  // Known from the start if the size is exact or stated, and otherwise once `exhausted`.
  size_t size() const { return reader_.size() / from_size_ * to_size_; }
  size_t granule() const;
  // Decodes all of the chunk into `direct`.
  void read_all();

 private:
  Block next_converted(Range wanted, Converter& converter);
  const uint8_t* join_element(size_t offset, size_t wanted_end);

  size_t from_size_;
  size_t to_size_;
  ChunkReader reader_;
  uint8_t* direct_;
  const Kernels* kernels_;

  std::optional<Converter> converter_;
  bool sequential_;
  size_t batch_ = 0;  // elements in a converted block, at most
  uint8_t* stage_ = nullptr;
  uint8_t* joined_ = nullptr;
  uint8_t* converted_ = nullptr;
  Block stored_;
  size_t done_ = 0;  // the element after the last that was converted
  bool ended_ = false;
};

}  // namespace fastchunk
