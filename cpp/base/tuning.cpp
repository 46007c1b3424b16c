#include "base/tuning.hpp"

#include <algorithm>

#include "base/system.hpp"

namespace fastchunk {
namespace {

Tuning for_caches(system::Caches caches) {
  return {
      // A piece takes half of the cache, because the planes that it is made from pass through it
      // too.
      .piece = std::min(caches.level1 / 2, kLargestPiece),
      // The stored bytes and LZ4's history share the cache with a block.
      .block = std::clamp(caches.level2 / 2, 64 * kKiB, 512 * kKiB),
      // A helper takes about 100 microseconds to wake, in which less than this is decoded.
      .per_thread = 384 * kKiB,
      // What fits in cache is better left there for whoever reads it next. A server's cache is
      // large, but is shared with other work.
      .streaming_from = std::min(caches.last_level / 2, 32 * kMiB),
  };
}

}  // namespace

Tuning& tuning() {
  static Tuning current = for_caches(system::caches());
  return current;
}

}  // namespace fastchunk
