// Memory for large results and caches. The system clears every page that it hands out, which takes
// about a fifth of a read, so freed memory is kept as a spare for the next allocation.
//
// Spares count as resident, and so against every limit on the process. By default, therefore, few
// are kept, and only for a second. FASTCHUNK_SPARE_BYTES sets the amount and lifts the time limit.
#pragma once

#include "base/bytes.hpp"

namespace fastchunk::spare_memory {

// Returns the most bytes that are kept. Throws std::invalid_argument for a malformed setting.
size_t limit();

// Returns memory that is aligned to a huge page, or null if the system is out of memory.
void* take(size_t size) noexcept;
// Keeps the memory as a spare if `limit` allows that, and otherwise returns it to the system.
void give_back(void* memory) noexcept;

size_t capacity_of(const void* memory);
// True if the memory was newly mapped rather than a spare, and so held only zeros when it was
// taken.
bool came_zeroed(const void* memory);

}  // namespace fastchunk::spare_memory
