// What a format is given in order to encode one chunk.
#pragma once

#include "base/arena.hpp"
#include "base/pool.hpp"
#include "codecs/block.hpp"
#include "codecs/options.hpp"

namespace fastchunk {

// The plain bytes of a chunk, which need not lie anywhere until they are asked for.
class Supply {
 public:
  // Returns the bytes of `range`. They are used where they lie if possible, and are otherwise
  // written to `room`, which is as long as the range.
  virtual const uint8_t* view(Range range, uint8_t* room) = 0;
  // Calls `use` with a supply of the same bytes. Several threads may do this at once.
  virtual void lend(Arena& /*arena*/, const std::function<void(Supply&)>& use) { use(*this); }

 protected:
  ~Supply() = default;
};

class MemorySupply final : public Supply {
 public:
  explicit MemorySupply(const uint8_t* data) : data_(data) {}
  const uint8_t* view(Range range, uint8_t* /*room*/) override { return data_ + range.begin; }

 private:
  const uint8_t* data_;
};

struct Packing {
  Supply& supply;
  size_t size;
  Options options;
  Arena& arena;
  const Kernels& kernels;
  Threads threads{};  // that may share the chunk

  Bytes whole() const { return {supply.view({0, size}, arena.take(size)), size}; }
  void copy(Range range, uint8_t* to) const;
};

// Makes blocks in a shuffled form, a piece at a time through the first-level cache.
class Shuffler {
 public:
  explicit Shuffler(const Packing& packing);

  // Returns the bytes of `range` in this form. They are written to `room`, unless they can be used
  // where they lie.
  const uint8_t* view(Range range, Block::Form form, uint8_t* room) const;

 private:
  const Packing& packing_;
  size_t piece_;  // elements, in whole eights
  uint8_t* plain_;
  uint8_t* planes_;
};

}  // namespace fastchunk
