// How a call may use the machine.
#pragma once

#include <functional>

#include "base/bytes.hpp"
#include "base/pool.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

struct Runtime {
  const Kernels* kernels = nullptr;
  // The most. 0 means one for each usable CPU, and more while they wait for storage.
  unsigned threads = 0;
  // Called now and then on the calling thread, and may throw to end the call.
  std::function<void()> poll{};

  unsigned most_working() const;
};

// Opening a chunk takes about as long as decoding this much.
inline constexpr size_t kCostOfChunk = 8 * kKiB;

// The threads for the time that decoding `work` bytes takes, if each may hold `held` bytes.
Threads threads_for(size_t work, const Runtime& runtime, size_t held, bool uses_files);

}  // namespace fastchunk
