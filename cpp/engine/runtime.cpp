#include "engine/runtime.hpp"

#include <algorithm>

#include "base/system.hpp"
#include "base/tuning.hpp"

namespace fastchunk {
namespace {

// These limit the extra threads that join when storage is slow, and the bytes that they may hold
// together.
constexpr size_t kUsualExtraThreads = 30;
constexpr size_t kExtraThreadsBudget = 256 * kMiB;
// Small chunks spend nearly all their time waiting, so more extra threads may join as long as they
// hold at most kHeldByMostThreads bytes together. With larger chunks, that many threads would only
// evict each other's data from the CPU's caches.
constexpr size_t kMostExtraThreads = 94;
constexpr size_t kHeldByMostThreads = 6 * kMiB;

}  // namespace

unsigned Runtime::most_working() const {
  return threads != 0 ? threads : cores != 0 ? cores : system::usable_cpus();
}

// If the user has limited the threads, they are divided among the tasks. Otherwise each task may
// ask for all of them, and the pool shares out the cores.
Runtime Runtime::within_tasks(size_t count) const {
  const unsigned share = threads == 0 ? 0 : std::max<size_t>(threads / count, 1);
  const unsigned all = cores != 0 ? cores : system::usable_cpus();
  return {.kernels = kernels, .threads = share, .cores = std::max(threads, all)};
}

Threads threads_for(size_t work, const Runtime& runtime, Needs needs) {
  Threads threads{.cores = runtime.cores,
                  .descriptors = needs.descriptors,
                  .may_wait = needs.uses_files,
                  .polls_at_once = runtime.polls_at_once};
  if (const size_t useful = work / tuning().per_thread; useful > 1) {
    threads.working = std::min<size_t>(useful, runtime.most_working());
  }
  if (needs.uses_files && runtime.threads == 0) {
    const size_t held = std::max<size_t>(needs.bytes, 1);
    const size_t most =
        std::clamp(kHeldByMostThreads / held, kUsualExtraThreads, kMostExtraThreads);
    threads.extra = std::min(kExtraThreadsBudget / held, most);
  }
  return threads;
}

}  // namespace fastchunk
