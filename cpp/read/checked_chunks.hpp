// A checksum covers the whole of a chunk, so threads cannot each open their own part of it. Where
// there are too few chunks to go round, one task checks each, and then shares out its decoding.
#pragma once

#include "io/input.hpp"
#include "read/job.hpp"

namespace fastchunk {

bool is_worth_checking_first(const Job& job, size_t threads);

void check_then_divide(const Job& job, size_t row, Input stored, Arena& arena, Tasks& tasks);

}  // namespace fastchunk
