// Memory for large results. The system clears all that it hands out, which takes about a fifth of
// a read, so the memory of freed results is kept for the next ones.
#pragma once

#include <cstddef>

namespace fastchunk::spare_memory {

// FASTCHUNK_SPARE_BYTES, or its default. Throws std::invalid_argument.
size_t limit();

// Aligned to a huge page. Null if there is no memory.
void* take(size_t size) noexcept;
// Keeps up to `limit` bytes in all, which the system may still take back when it is short.
void give_back(void* memory) noexcept;

size_t capacity_of(const void* memory);
// Whether it came straight from the system, and so held only zeros when it was taken.
bool came_zeroed(const void* memory);

}  // namespace fastchunk::spare_memory
