// The index of a Zarr shard: an offset and a size for each inner chunk.
#pragma once

#include <cstdint>
#include <span>

namespace fastchunk {

// Where one chunk of a job is stored. Python builds tables of these as rows of int64.
struct Extent {
  static constexpr int64_t kAbsent = -1;
  static constexpr int64_t kToTheEnd = INT64_MAX;

  int64_t cell;     // which chunk, counted in C order among those that the selection touches
  int64_t blob;     // which buffer or file, or kAbsent
  int64_t offset;   // counted from the blob's end if negative
  int64_t size;     // or kToTheEnd
  int64_t skipped;  // HDF5's mask of filters that were not applied
};

// Narrows each extent from a shard to the inner chunk that its index entry names.
// Throws Failure if an entry reaches outside its shard.
void apply_shard_index(std::span<const uint64_t> entries, std::span<Extent> extents);

}  // namespace fastchunk
