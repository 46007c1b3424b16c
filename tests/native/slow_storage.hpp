// Makes reading and replacing files slow, as they are on a network file system. The linker sends
// the core's calls of `pread` and `rename` here, which needs the `--wrap` option of Linux's
// linkers.
#pragma once

#include <cstddef>
#include <functional>

namespace fastchunk::testing {

// Runs `action` with slow storage, and returns the most threads that waited for it at one time.
size_t most_waiting_during(const std::function<void()>& action);

}  // namespace fastchunk::testing
