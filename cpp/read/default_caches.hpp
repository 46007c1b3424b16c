// Keeps all default caches together within one bound, however many arrays are open.
#pragma once

#include "read/cache.hpp"

namespace fastchunk::default_caches {

size_t bound();

// Counts what the cache now holds, and empties the least recently used of the others if the total
// is over the bound. The caller must not hold any cache's lock.
void note_use(Cache& cache);

void forget(Cache& cache);

}  // namespace fastchunk::default_caches
