// Decides when a job takes a chunk from its cache rather than from storage.
#pragma once

#include "read/open_blobs.hpp"

namespace fastchunk {

std::string_view key_of(Position chunk);

// True if a read of `selected` bytes from so many chunks should put them in the cache. A default
// cache takes only chunks that it can gain from. They must all fit in it, and the read must be
// small or leave much of them for later reads.
bool admits(const Cache& cache, const Encoding& encoding, size_t chunks, size_t selected);

// True if a read should be given the cache, because that admits its chunks or already holds many.
bool is_of_use(Cache& cache, const Encoding& encoding, const Targets& targets);

// One job's use of its cache, if it has one. Chunks that were cached when the job started are found
// without a lock.
class CachedChunks {
 public:
  explicit CachedChunks(const Job& job);

  // Returns how many rows were cached, even in a copy that is out of date.
  size_t count() const;

  // Returns null unless the chunk has a file of its own, which has not changed since it was cached.
  // Looking at a file costs a third of opening it.
  Cache::Data if_unchanged(size_t row) const;

  // Returns the decoded chunk, which is put in the cache if need be, or nothing if it has no place
  // there. A chunk `is_scattered` if a small part of it is wanted, from many places.
  std::optional<Cache::Data> get(size_t row, bool is_scattered, const OpenBlobs::Opened& opened,
                                 Arena& arena) const;

 private:
  std::string_view key_at(size_t row) const;

  const Job& job_;
  bool may_fill_ = false;
  std::vector<Cache::Sighting> sightings_;  // for each row
};

}  // namespace fastchunk
