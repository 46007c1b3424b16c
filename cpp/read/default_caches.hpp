// Limits the total memory of all default caches, however many arrays are open.
#pragma once

#include "read/cache.hpp"

namespace fastchunk::default_caches {

size_t bound();

// Records the cache's current size, and marks it as the most recently used. While the total is over
// the bound, other caches are emptied, least recently used first. The caller must not hold any
// cache's mutex.
void note_use(Cache& cache);

void forget(Cache& cache);

}  // namespace fastchunk::default_caches
