// Decodes a large checksummed chunk on several threads. A checksum covers the whole chunk, so
// threads cannot each read just their own part. When there are too few chunks to keep all threads
// busy, one task verifies each chunk and then divides its decoding among threads.
#pragma once

#include "io/input.hpp"
#include "read/job.hpp"

namespace fastchunk {

bool is_worth_checking_first(const Job& job, size_t threads);

void check_then_divide(const Job& job, size_t row, Input stored, Arena& arena, Tasks& tasks);

}  // namespace fastchunk
