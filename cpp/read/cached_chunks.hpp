// Decides when a job takes a chunk from its cache rather than from storage.
#pragma once

#include "read/open_blobs.hpp"

namespace fastchunk {

std::string_view key_of(Position chunk);

// True if a read of `selected` bytes from `chunks` chunks should put those chunks in the cache.
// This is always true for a cache that the user asked for. For a default cache, the chunks must all
// fit, and the read must either select at most half of their bytes or be small. A small read that
// threads can quickly decode in parallel qualifies only if it repeats the previous read.
bool admits(const Cache& cache, const Encoding& encoding, size_t chunks, size_t selected);

// True if a read should use the cache: either the cache admits the read's chunks, or it already
// holds enough of them.
bool is_of_use(Cache& cache, const Encoding& encoding, const Targets& targets);

// One job's use of its cache, if it has one. Chunks that were cached when the job started are found
// without a lock.
class CachedChunks {
 public:
  explicit CachedChunks(const Job& job);

  // Returns how many rows were cached, even in a copy that is out of date.
  size_t count() const;

  // Returns the cached chunk if it has its own file in a folder, and that file has not changed
  // since it was cached. Otherwise returns null. This only calls `stat`, which costs a third as
  // much as opening the file.
  Cache::Data if_unchanged(size_t row) const;

  // Returns the decoded chunk from the cache, first decoding it into the cache on a miss. Returns
  // nothing if the chunk is not cached and should not be. `is_scattered` says that the read wants
  // small parts of the chunk from many places.
  std::optional<Cache::Data> get(size_t row, bool is_scattered, const OpenBlobs::Opened& opened,
                                 Arena& arena) const;

 private:
  std::string_view key_at(size_t row) const;

  const Job& job_;
  bool may_fill_ = false;
  std::vector<Cache::Sighting> sightings_;  // for each row
};

}  // namespace fastchunk
