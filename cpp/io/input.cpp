#include "io/input.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace fastchunk {
namespace {

// Reads are at least this long, unless the input ends first. That amortises the system call, and
// wastes little if only a part is wanted.
constexpr size_t kShortestRead = 64 * kKiB;

}  // namespace

void Input::require(size_t offset, size_t count) const {
  if (offset > size_ || count > size_ - offset) {
    damaged("truncated: found ", size_, " stored bytes, expected ", count, " at offset ", offset);
  }
}

Bytes Input::fetch(size_t offset, size_t count) {
  require(offset, count);  // always throws for an input in memory
  const size_t skipped = offset - window_offset_;
  const Bytes kept = skipped < window_.size() ? window_.subspan(skipped) : Bytes{};
  // Reading a little more usually brings in the next header.
  const size_t length = std::min(std::max(count + kKiB, kShortestRead), size_ - offset);
  if (length + kCacheLine > buffer_.size()) {
    const size_t capacity = std::min(2 * length, size_) + kCacheLine;
    buffer_ = {arena_->take(capacity), capacity};
  }
  // Give the buffer the same offset within a cache line as the file position has, because the
  // kernel copies fastest then.
  uint8_t* start = buffer_.data() + (file_offset_ + offset) % kCacheLine;
  if (!kept.empty() && kept.data() != start) std::memmove(start, kept.data(), kept.size());
  file_->read(file_offset_ + offset + kept.size(), length - kept.size(), start + kept.size());
  window_offset_ = offset;
  window_ = {start, length};
  return window_;
}

Bytes Input::load() {
  *this = Input(view(0, size_));
  return window_;
}

void Input::copy(size_t offset, size_t count, uint8_t* into) {
  require(offset, count);
  if (in_memory()) {
    std::copy_n(window_.data() + offset, count, into);
  } else {
    file_->read(file_offset_ + offset, count, into);
  }
}

void Input::truncate(size_t size) {
  if (size != size_) *this = part(0, size);
}

Input Input::part(size_t offset, size_t count) const {
  require(offset, count);
  if (in_memory()) return Input(window_.subspan(offset, count));
  return {*file_, {file_offset_ + offset, file_offset_ + offset + count}, *arena_};
}

}  // namespace fastchunk
