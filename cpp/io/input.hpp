#pragma once

#include "base/arena.hpp"
#include "base/bytes.hpp"
#include "io/file.hpp"

namespace fastchunk {

// The stored bytes of one chunk, in memory or in a file. Every access is checked against `size`, so
// parsers need no bounds checks of their own. A file is read through a buffer, the window, which
// stays in the CPU's cache. Bytes returned from a file are valid only until the next call.
class Input {
 public:
  explicit Input(Bytes memory) : size_(memory.size()), window_(memory) {}
  Input(const File& file, Range extent, Arena& arena)
      : size_(extent.size()), file_(&file), file_offset_(extent.begin), arena_(&arena) {}

  size_t size() const { return size_; }
  bool in_memory() const { return file_ == nullptr; }

  // Returns at least `count` bytes from `offset`, reading them if necessary. The result also
  // includes any following bytes that are already in memory.
  Bytes at_least(size_t offset, size_t count) {
    const size_t skipped = offset - window_offset_;  // wraps around when before the window
    if (skipped > window_.size() || count > window_.size() - skipped) return fetch(offset, count);
    return window_.subspan(skipped);
  }

  Bytes view(size_t offset, size_t count) { return at_least(offset, count).first(count); }

  // Brings everything into memory, after which the file may be closed.
  Bytes load();

  template <class Integer>
  Integer little(size_t offset) {
    return little_endian<Integer>(view(offset, sizeof(Integer)).data());
  }

  template <class Integer>
  Integer big(size_t offset) {
    return big_endian<Integer>(view(offset, sizeof(Integer)).data());
  }

  // Copies bytes to `into`. From a file they are read straight into place, bypassing the window.
  void copy(size_t offset, size_t count, uint8_t* into);

  void require(size_t offset, size_t count) const;
  Input part(size_t offset, size_t count) const;
  void truncate(size_t size);

 private:
  Bytes fetch(size_t offset, size_t count);

  size_t size_;
  Bytes window_;
  size_t window_offset_ = 0;

  const File* file_ = nullptr;
  size_t file_offset_ = 0;
  Arena* arena_ = nullptr;
  std::span<uint8_t> buffer_;  // the memory that holds the window
};

}  // namespace fastchunk
