#pragma once

#include <atomic>
#include <mutex>

#include "base/per_process.hpp"
#include "geometry/targets.hpp"

namespace fastchunk {

// The chunks that the latest reads through a cache have touched. This decides only what is kept in
// the cache, so it does no harm if several threads' reads are mixed up in it.
class Trail {
 public:
  void note(const Targets& targets);
  // True if the latest read touched the same chunks as the one before it.
  bool repeats() const { return repeats_; }

 private:
  struct State {
    std::mutex mutex;
    std::vector<int64_t> first;
    std::vector<int64_t> last;
  };

  PerProcess<State> state_;
  std::atomic<bool> repeats_ = false;
};

}  // namespace fastchunk
