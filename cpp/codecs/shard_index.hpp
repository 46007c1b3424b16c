// The index of a Zarr shard: an offset and a size for each inner chunk.
#pragma once

#include <vector>

#include "codecs/chain.hpp"

namespace fastchunk {

// One level of sharding. Its inner chunks are either the array's chunks or nested shards.
struct Sharding {
  struct Axis {
    int64_t chunks_per_entry;
    int64_t entries;
    int64_t stride;  // of the index, in 64-bit words
  };
  static constexpr size_t kEntrySize = 16;

  std::vector<Axis> axes;
  int64_t size_stride = 1;  // words from an entry's offset to its size
  bool big_endian = false;
  bool at_start = false;
  std::vector<Step> chain;  // only checksums

  size_t index_size() const;
  size_t stored_index_size() const;
  // Returns the word of the index at which a chunk's entry begins. `position` is the chunk's
  // position in the array's grid.
  size_t entry_of(std::span<const int64_t> position) const;

  // Returns the stored index. Throws Failure if the shard is too short to hold one.
  Input find_index(const Input& shard) const;
  // Verifies the stored index, and writes its `index_size` bytes to `index`.
  void decode_index(const Input& stored, uint8_t* index, Arena& arena,
                    const Kernels& kernels) const;
  // Returns where an entry's inner chunk lies, or nothing if it is absent. Throws Failure if the
  // entry reaches beyond `shard_size`.
  std::optional<Range> look_up(const uint8_t* index, size_t entry, size_t shard_size) const;
  void enter(uint8_t* index, size_t entry, Range stored) const;
};

}  // namespace fastchunk
