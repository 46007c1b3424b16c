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
  // The number of cores that all calls share, or 0 for all usable CPUs.
  unsigned cores = 0;
  // If true, `poll` is also called at the start, so that it can do other work while helpers decode
  // or encode.
  bool polls_at_once = false;

  unsigned most_working() const;
  // Returns the runtime for a nested call, when each of `count` tasks makes one. It has no `poll`.
  Runtime within_tasks(size_t count) const;
};

// Opening a chunk takes about as long as decoding this many bytes.
inline constexpr size_t kCostOfChunk = 8 * kKiB;

// The memory and the descriptors that each thread of a call needs.
struct Needs {
  size_t bytes = 0;
  bool uses_files = false;
  unsigned descriptors = 0;
};

// Returns how many threads a job should use. `work` is the job's estimated time, expressed as the
// number of bytes that LZ4 would decode in that time.
Threads threads_for(size_t work, const Runtime& runtime, Needs needs = {});

}  // namespace fastchunk
