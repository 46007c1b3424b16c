// One call's work, as plain views of memory that the caller keeps alive.
#pragma once

#include <functional>
#include <vector>

#include "base/bytes.hpp"
#include "engine/axis.hpp"
#include "formats/chain.hpp"
#include "formats/shard_index.hpp"

namespace fastchunk {

// Above any address space, and low enough that no offset within a chunk can overflow.
inline constexpr int64_t kLargestChunk = int64_t{1} << 56;

// Something that holds chunks.
struct Blob {
  enum class Kind : uint8_t { absent, memory, path, descriptor };

  Kind kind = Kind::absent;
  Bytes memory{};
  const char* path = nullptr;
  int descriptor = -1;
};

// The caller promises that every position lies within `out`, and that no two elements of `out`
// overlap each other or a blob. Nothing is assumed about the stored bytes.
struct Job {
  std::span<const Blob> blobs;
  // The chunks to decode, best in order of cell. Without these, blob i is the whole of chunk i.
  std::optional<std::span<const Extent>> extents;
  // If not empty, a file that does not exist is no error: it is an absent blob, and marked here.
  std::span<uint8_t> missing;

  Chain chain;
  std::vector<Axis> axes;  // in the order of storage, slowest first
  // The chunks are consecutive stretches of the bytes of the one chunk that `axes` describe.
  bool end_to_end = false;

  uint8_t* out = nullptr;
  // The elements fill the memory from `out` on, and that is no mapped file, which may exceed RAM.
  bool out_is_dense_heap = false;
  bool out_is_zeroed = false;  // so that absent chunks and empty background may cost nothing
  size_t element_size = 1;
  Bytes fill;  // one element of `out`, or empty for zeros
  // Stored byte i of an element is byte byte_order[i] of it in `out`. Empty if they agree.
  std::span<const int64_t> byte_order;

  const Kernels* kernels = nullptr;
  unsigned threads = 0;  // the most; 0 for as many as there are usable CPUs
  // Called now and then on the calling thread, and may throw to end the job.
  std::function<void()> poll;

  size_t chunk_count() const { return extents ? extents->size() : blobs.size(); }
  Extent extent(size_t chunk) const {
    const auto whole = static_cast<int64_t>(chunk);
    return extents ? (*extents)[chunk] : Extent{whole, whole, 0, Extent::kToTheEnd, 0};
  }
  size_t chunk_size() const;
  size_t out_size() const;
};

// Decodes the job's chunks. When it returns or throws, no thread is using the job any more.
// A Failure's `chunk` counts among the extents, or the blobs if there are none.
void run(const Job& job);

}  // namespace fastchunk
