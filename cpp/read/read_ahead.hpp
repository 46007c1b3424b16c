// Reads ahead for loops that go through chunks in order, which would otherwise use only one core.
// When such a loop needs a new chunk, the other cores decode the following chunks into the cache.
#pragma once

#include "engine/encoding.hpp"
#include "engine/runtime.hpp"
#include "read/cache.hpp"

namespace fastchunk {

// Records a read in the cache's trail. If reading ahead is worthwhile, returns a selection to read
// first, which has one element from each of this read's chunks and from each chunk to read ahead.
// The caller must ignore any error from that selection, since the user has not asked for all of its
// chunks.
std::optional<Selection> plan_read_ahead(Cache& cache, const Encoding& encoding,
                                         const Selection& selection, std::span<const int64_t> shape,
                                         const Runtime& runtime);

}  // namespace fastchunk
