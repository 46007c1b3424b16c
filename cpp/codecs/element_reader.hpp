#pragma once

#include "codecs/chain.hpp"
#include "codecs/conversion.hpp"

namespace fastchunk {

// Reads one chunk as blocks of converted elements. All offsets and sizes here count the bytes after
// the conversion. Without a conversion, the blocks are the ChunkReader's own.
class ElementReader {
 public:
  ElementReader(Chain chain, uint32_t skipped, const Conversion& conversion, const Input& input,
                Expected expected, uint8_t* direct, Arena& arena, const Kernels& kernels);

  // Returns the next block, which may end before `wanted` begins. Requires `!exhausted()`.
  Block next(Range wanted);
  bool exhausted() const { return converter_ ? ended_ : reader_.exhausted(); }
  // Decodes a little further if that is needed to verify the blocks so far. Returns false once they
  // are verified.
  bool verify_more();

  // Returns the converted size. It is known at once if the decoded size is, and otherwise only when
  // the chunk is exhausted.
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
  size_t done_ = 0;  // the index just after the last converted element
  bool ended_ = false;
};

}  // namespace fastchunk
