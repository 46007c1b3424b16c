// Counts what would hold up a machine with many cores: locks that all threads take, and wake-ups
// that one thread makes. The linker sends those calls here, as it does for slow_storage.hpp.
#pragma once

#include <filesystem>

namespace fastchunk::testing {

// Returns the number of checks that have passed.
size_t check_many_cores(const std::filesystem::path& folder);

}  // namespace fastchunk::testing
