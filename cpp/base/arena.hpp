#pragma once

#include <memory>
#include <vector>

#include "base/bytes.hpp"

namespace fastchunk {

// A thread's scratch memory. After `reset` the same addresses are handed out again, so one chunk
// after another is decoded in memory that is already mapped and in cache.
class Arena {
 public:
  // Returns memory that is uninitialised, aligned to a cache line, and valid until `reset`.
  uint8_t* take(size_t size);
  size_t used() const { return used_; }
  void reset();
  // Resets the arena and frees its regions. The first region is kept if it has the usual size, so
  // that an idle thread does not hold on to what unusually large chunks needed.
  void trim();

 private:
  struct Region {
    std::unique_ptr<uint8_t[]> memory;
    size_t size = 0;
  };

  std::vector<Region> regions_;
  size_t current_ = 0;  // regions before this one are full
  size_t offset_ = 0;
  size_t used_ = 0;
};

}  // namespace fastchunk
