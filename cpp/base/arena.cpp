#include "base/arena.hpp"

#include <algorithm>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace fastchunk {
namespace {

// A region is large enough for any ordinary strip. Pages that are never touched cost nothing.
constexpr size_t kRegionSize = 6 * kMiB;

// This gap is left after each buffer. Buffer sizes are often powers of two, so without it buffers
// that are read side by side would compete for the same cache sets. It also lets AddressSanitizer
// detect an overrun.
constexpr size_t kGap = 5 * kCacheLine;

}  // namespace

uint8_t* Arena::take(size_t size) {
  const size_t padded = round_up(size, kCacheLine) + kGap;
  if (offset_ != 0 && padded > regions_[current_].size - offset_) {
    ++current_;
    offset_ = 0;
  }
  if (current_ == regions_.size()) regions_.emplace_back();
  Region& region = regions_[current_];
  if (region.size < padded) {
    region = {};  // free the old before allocating the new
    const size_t capacity = std::max(padded, kRegionSize);
    region = {std::make_unique_for_overwrite<uint8_t[]>(capacity), capacity};
  }
  uint8_t* start = region.memory.get() + offset_;
  uint8_t* aligned = start + -reinterpret_cast<uintptr_t>(start) % kCacheLine;
  ASAN_POISON_MEMORY_REGION(start, padded);
  ASAN_UNPOISON_MEMORY_REGION(aligned, size);
  offset_ += padded;
  used_ += padded;
  return aligned;
}

void Arena::reset() { current_ = offset_ = used_ = 0; }

void Arena::trim() {
  reset();
  regions_.resize(!regions_.empty() && regions_[0].size == kRegionSize ? 1 : 0);
}

}  // namespace fastchunk
