// What a format is given in order to encode one chunk.
#pragma once

#include "base/arena.hpp"
#include "base/pool.hpp"
#include "codecs/block.hpp"
#include "codecs/options.hpp"

namespace fastchunk {

// Provides the plain bytes of a chunk on demand, so the whole chunk need not exist in memory.
class Supply {
 public:
  // Returns the bytes of `range`, without copying if possible. Otherwise they are written to
  // `room`, which must be as long as the range.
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
  Threads threads{};  // the threads that may encode parts of the chunk in parallel

  Bytes whole() const { return {supply.view({0, size}, arena.take(size)), size}; }
  void copy(Range range, uint8_t* to) const;
};

// Shuffles blocks for encoding, one piece at a time so that the work stays in the first-level
// cache.
class Shuffler {
 public:
  explicit Shuffler(const Packing& packing);

  // Returns the bytes of `range` in the given form. They are written to `room`, except that plain
  // bytes may be returned from the supply without a copy.
  const uint8_t* view(Range range, Block::Form form, uint8_t* room) const;

 private:
  const Packing& packing_;
  size_t piece_;  // the elements in a piece, which is a multiple of eight
  uint8_t* plain_;
  uint8_t* planes_;
};

}  // namespace fastchunk
