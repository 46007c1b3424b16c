#include "base/slots.hpp"

#include <algorithm>
#include <utility>

#include "base/bytes.hpp"
#include "base/spare_memory.hpp"

namespace fastchunk {
namespace {

// Until so much has been taken, a huge page would be mostly wasted.
constexpr size_t kSmallTotal = 2 * kMiB;
constexpr size_t kLargestSlab = 32 * kMiB;

}  // namespace

Slots::~Slots() { std::ranges::for_each(slabs_, spare_memory::give_back); }

std::shared_ptr<uint8_t[]> Slots::take() {
  std::unique_lock lock(mutex_);
  if (taken_ + size_ <= kSmallTotal) {
    taken_ += size_;
    return std::shared_ptr<uint8_t[]>(new uint8_t[size_]);
  }
  uint8_t* slot =
      freed_ != nullptr ? std::exchange(freed_, little_endian<uint8_t*>(freed_)) : cut_new_slot();
  lock.unlock();
  return {slot, [owner = shared_from_this()](uint8_t* freed) {
            const std::scoped_lock again(owner->mutex_);
            put_little_endian(freed, std::exchange(owner->freed_, freed));
          }};
}

uint8_t* Slots::cut_new_slot() {
  const size_t stride = round_up(size_, kCacheLine);
  if (left_in_slab_ < stride) {
    const size_t size = std::max(stride, std::clamp(taken_, kSmallTotal, kLargestSlab));
    slabs_.reserve(slabs_.size() + 1);
    next_in_slab_ = static_cast<uint8_t*>(spare_memory::take(size));
    left_in_slab_ = next_in_slab_ != nullptr ? size : 0;
    if (next_in_slab_ == nullptr) throw std::bad_alloc();
    slabs_.push_back(next_in_slab_);
    taken_ += size;
  }
  left_in_slab_ -= stride;
  return std::exchange(next_in_slab_, next_in_slab_ + stride);
}

}  // namespace fastchunk
