#pragma once

#include <atomic>
#include <mutex>

#include "base/per_process.hpp"
#include "geometry/positions.hpp"

namespace fastchunk {

// Records which chunks the latest reads through a cache have touched, to detect repeated and
// sequential reads. It affects only what is cached, so it does no harm if several threads' reads
// are interleaved.
class Trail {
 public:
  // A run of reads, each of which has gone on to the next chunks along one axis.
  struct Run {
    size_t axis = 0;
    int64_t steps = 0;
  };

  // Records a read, given the positions of its lowest and highest chunks. Returns the current run
  // if this read extends it beyond the chunks that the run has already read or read ahead.
  // Otherwise returns a run of zero steps.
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
    int64_t frontier = -1;  // the last chunk read ahead, as a coordinate along the run's axis
  };

  PerProcess<State> state_;
  std::atomic<bool> repeats_ = false;
};

}  // namespace fastchunk
