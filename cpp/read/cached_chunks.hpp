// When a job's cache stands in for a chunk's stored bytes. All of these allow for a job without
// one.
#pragma once

#include "read/open_blobs.hpp"

namespace fastchunk {

std::string key_of(Position chunk);

// Returns whether a read of `selected` bytes from so many chunks should use the cache. A default
// cache serves only the reads that it can speed up: those whose chunks all fit in it, and that are
// small or leave much of those chunks for later reads.
bool admits(const Cache& cache, const Encoding& encoding, size_t chunks, size_t selected);
bool admits(const Cache& cache, const Encoding& encoding, const Targets& targets);

// True if the chunk is cached, even if that copy is out of date.
bool is_cached(const Job& job, size_t row);

// Null unless the chunk has a file of its own, which has not changed since it was cached. Looking
// at a file costs a third of opening it.
Cache::Data cached_if_unchanged(const Job& job, size_t row);

// Returns the decoded chunk, which is put in the cache if need be, or nothing if it has no place
// there. A chunk `is_scattered` if a small part of it is wanted, from many places.
std::optional<Cache::Data> through_cache(const Job& job, size_t row, bool is_scattered,
                                         const OpenBlobs::Opened& opened, Arena& arena);

}  // namespace fastchunk
