#include "base/slots.hpp"

#include <algorithm>
#include <utility>

#include "base/bytes.hpp"
#include "base/spare_memory.hpp"

namespace fastchunk {
namespace {

// The first buffers, up to this total, come from the heap. They then reuse the memory of the
// caches that came before, and a short loop does not wait for the system to clear huge pages.
constexpr size_t kSmallTotal = 9 * kMiB;
// Regions grow to this size, at which rounding to huge pages wastes at most a sixteenth.
constexpr size_t kUsualRegion = 32 * kMiB;

}  // namespace

Slots::~Slots() { std::ranges::for_each(regions_, spare_memory::give_back); }

std::shared_ptr<uint8_t[]> Slots::take() {
  std::unique_lock lock(mutex_);
  if (taken_ + size_ <= kSmallTotal) {
    auto* buffer = new uint8_t[size_];
    taken_ += size_;
    lock.unlock();
    return {buffer, [owner = shared_from_this()](const uint8_t* freed) {
              delete[] freed;
              const std::scoped_lock again(owner->mutex_);
              owner->taken_ -= owner->size_;
            }};
  }
  uint8_t* slot = freed_ != nullptr
                      ? reinterpret_cast<uint8_t*>(std::exchange(freed_, freed_->next))
                      : cut_new_slot();
  lock.unlock();
  return {slot, [owner = shared_from_this()](uint8_t* freed) {
            const std::scoped_lock again(owner->mutex_);
            owner->freed_ = new (freed) Freed{owner->freed_};
          }};
}

uint8_t* Slots::cut_new_slot() {
  const size_t stride = round_up(size_, kCacheLine);
  if (left_in_region_ < stride) {
    regions_.reserve(regions_.size() + 1);
    const size_t wanted = round_up(std::clamp(taken_, kSmallTotal, kUsualRegion), stride);
    void* region = spare_memory::take(round_up(wanted, kHugePage));
    if (region == nullptr) throw std::bad_alloc();
    regions_.push_back(region);
    next_in_region_ = static_cast<uint8_t*>(region);
    left_in_region_ = spare_memory::capacity_of(region);
    taken_ += left_in_region_;
  }
  left_in_region_ -= stride;
  return std::exchange(next_in_region_, next_in_region_ + stride);
}

}  // namespace fastchunk
