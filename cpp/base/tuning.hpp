#pragma once

#include "base/bytes.hpp"

namespace fastchunk {

// No more than this many bytes are unshuffled at a time.
inline constexpr size_t kLargestPiece = 32 * kKiB;

// Sizes that affect speed and never results.
struct Tuning {
  size_t piece;           // bytes unshuffled at a time, at most kLargestPiece
  size_t block;           // bytes decoded at a time, unless the format fixes the size
  size_t per_thread;      // the least work that is worth another thread
  size_t streaming_from;  // the smallest destination that is written with streaming stores
};

// Returns the sizes, which are derived from this CPU's caches. While no job is running, tests
// shrink them so that small arrays cross every boundary, and benchmarks switch features off.
Tuning& tuning();

}  // namespace fastchunk
