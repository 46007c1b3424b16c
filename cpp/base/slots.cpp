#include "base/slots.hpp"

#include <algorithm>
#include <utility>

#include "base/bytes.hpp"
#include "base/spare_memory.hpp"

namespace fastchunk {
namespace {

// The first buffers, up to this total, come from the heap, as they would waste most of a huge page.
constexpr size_t kSmallTotal = 2 * kMiB;
// Slabs grow to this size, at which rounding to huge pages wastes at most a sixteenth.
constexpr size_t kUsualSlab = 32 * kMiB;

}  // namespace

Slots::~Slots() { std::ranges::for_each(slabs_, spare_memory::give_back); }

std::shared_ptr<uint8_t[]> Slots::take() {
  std::unique_lock lock(mutex_);
  if (taken_ + size_ <= kSmallTotal) {
    taken_ += size_;
    return std::shared_ptr<uint8_t[]>(new uint8_t[size_]);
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
  if (left_in_slab_ < stride) {
    slabs_.reserve(slabs_.size() + 1);
    const size_t wanted = round_up(std::clamp(taken_, kSmallTotal, kUsualSlab), stride);
    void* slab = spare_memory::take(round_up(wanted, spare_memory::kHugePage));
    if (slab == nullptr) throw std::bad_alloc();
    slabs_.push_back(slab);
    next_in_slab_ = static_cast<uint8_t*>(slab);
    left_in_slab_ = spare_memory::capacity_of(slab);
    taken_ += left_in_slab_;
  }
  left_in_slab_ -= stride;
  return std::exchange(next_in_slab_, next_in_slab_ + stride);
}

}  // namespace fastchunk
