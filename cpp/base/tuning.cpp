#include "base/tuning.hpp"

#include <algorithm>

#include "base/system.hpp"

namespace fastchunk {
namespace {

Tuning for_caches(system::Caches caches) {
  return {
      // A piece takes half of the L1 cache, because its shuffled planes need the other half.
      .piece = std::min(caches.level1 / 2, kLargestPiece),
      // A block takes half of the L2 cache, leaving room for the stored bytes and LZ4's history.
      .block = std::clamp(caches.level2 / 2, 64 * kKiB, 512 * kKiB),
      // Decoding this much takes longer than waking a helper, which is about 100 microseconds.
      .per_thread = 384 * kKiB,
      // A result that fits in the cache is left there for whoever reads it next. The size is
      // capped, because a server's large cache is shared with other work.
      .streaming_from = std::min(caches.last_level / 2, 32 * kMiB),
  };
}

}  // namespace

Tuning& tuning() {
  static Tuning current = for_caches(system::caches());
  return current;
}

}  // namespace fastchunk
