#pragma once

#include <atomic>
#include <mutex>

#include "base/per_process.hpp"
#include "geometry/positions.hpp"

namespace fastchunk {

// The chunks that the latest reads through a cache have touched. This decides only what is kept in
// the cache, so it does no harm if several threads' reads are mixed up in it.
class Trail {
 public:
  // A run of reads, each of which has gone on to the next chunks along one axis.
  struct Run {
    size_t axis = 0;
    int64_t steps = 0;
  };

  // Takes the lowest and the highest chunk of a read. Returns a run of no steps unless this read
  // has gone beyond all that was read, or read ahead, before it.
  Run note(Position first, Position last);
  void note_read_ahead(int64_t last_coordinate);
  // True if the latest read touched the same chunks as the one before it.
  bool repeats() const { return repeats_; }

 private:
  struct State {
    std::mutex mutex;
    std::vector<int64_t> first;
    std::vector<int64_t> last;
    Run run;
    int64_t frontier = -1;  // along the run's axis
  };

  PerProcess<State> state_;
  std::atomic<bool> repeats_ = false;
};

}  // namespace fastchunk
