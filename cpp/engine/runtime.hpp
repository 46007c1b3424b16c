// How a call may use the machine.
#pragma once

#include <functional>

#include "base/bytes.hpp"
#include "base/pool.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

struct Runtime {
  const Kernels* kernels = nullptr;
  // The call uses at most this many threads. 0 means one for each core, and more while they wait
  // for storage.
  unsigned threads = 0;
  // The calling thread calls this now and then. It may throw to end the call.
  std::function<void()> poll{};
  unsigned cores = 0;          // that all calls share, or 0 for the usable CPUs
  bool polls_at_once = false;  // for a poll that has work to do while helpers do the call's

  unsigned most_working() const;
  // Returns the runtime for a call that each of so many tasks makes. It does not poll.
  Runtime within_tasks(size_t count) const;
};

// Opening a chunk takes about as long as decoding this much.
inline constexpr size_t kCostOfChunk = 8 * kKiB;

// The memory and the descriptors that each thread of a call needs.
struct Needs {
  size_t bytes = 0;
  bool uses_files = false;
  unsigned descriptors = 0;
};

// Returns the threads for a job that takes as long as decoding `work` bytes of LZ4 does.
Threads threads_for(size_t work, const Runtime& runtime, Needs needs = {});

}  // namespace fastchunk
