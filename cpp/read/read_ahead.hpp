// A loop that wants one chunk at a time would use one core. So once reads are seen to go in order,
// the read that needs a new chunk has the other cores decode the next ones into the cache.
#pragma once

#include "engine/encoding.hpp"
#include "engine/runtime.hpp"
#include "read/cache.hpp"

namespace fastchunk {

// Notes a read in the cache's trail. Returns a selection of one element from each of its chunks and
// of the next ones, if that is worth reading first. The caller must ignore any error in that read,
// since nobody has asked for those chunks.
std::optional<Selection> plan_read_ahead(Cache& cache, const Encoding& encoding,
                                         const Selection& selection, std::span<const int64_t> shape,
                                         const Runtime& runtime);

}  // namespace fastchunk
