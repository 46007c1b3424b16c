// When a job's cache stands in for a chunk's stored bytes. All of these allow for a job without
// one.
#pragma once

#include "read/open_blobs.hpp"

namespace fastchunk {

// In some version.
bool is_cached(const Job& job, size_t row);

// Null unless the chunk has a file of its own, which has not changed since it was cached. Looking
// at a file costs a third of opening it.
Cache::Data cached_if_unchanged(const Job& job, size_t row);

// The decoded chunk, which is put in the cache if need be. Nothing if it has no place there.
std::optional<Cache::Data> through_cache(const Job& job, size_t row,
                                         const OpenBlobs::Opened& opened, Arena& arena);

}  // namespace fastchunk
