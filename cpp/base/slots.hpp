#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace fastchunk {

// Allocates many buffers of one size from huge pages, because a page fault for every 4 KiB takes
// longer than decoding the data. Only the first 9 MiB of buffers come from the heap. Freed slots
// are reused, and the huge pages are released once the owner and all buffers have let go of this
// object.
class Slots : public std::enable_shared_from_this<Slots> {
 public:
  explicit Slots(size_t size) : size_(size) {}
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots();

  std::shared_ptr<uint8_t[]> take();

 private:
  // This record is kept in the freed slot itself, so that freeing allocates nothing.
  struct Freed {
    Freed* next;
  };

  uint8_t* cut_new_slot();

  size_t size_;
  std::mutex mutex_;
  std::vector<void*> regions_;
  size_t left_in_region_ = 0;
  uint8_t* next_in_region_ = nullptr;
  size_t taken_ = 0;  // bytes allocated, from the heap and as regions
  Freed* freed_ = nullptr;
};

}  // namespace fastchunk
