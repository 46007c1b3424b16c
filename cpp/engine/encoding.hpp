#pragma once

#include "codecs/conversion.hpp"
#include "codecs/shard_index.hpp"
#include "geometry/targets.hpp"

namespace fastchunk {

// The limit on a chunk's size. It exceeds any address space, but is low enough that no offset in a
// chunk can overflow.
inline constexpr size_t kLargestChunk = size_t{1} << 56;

// How the chunks of an array are stored.
struct Encoding {
  Grid grid;
  size_t element_size = 1;  // of the array's dtype
  std::vector<Step> chain{};
  Conversion filters{};            // from what the chain yields to the array's dtype
  std::vector<uint8_t> fill{};     // one element, or none for zeros
  std::vector<Sharding> shards{};  // outermost first

  size_t chunk_size() const { return saturating_product(grid.elements(), element_size); }
};

}  // namespace fastchunk
