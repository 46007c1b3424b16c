#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace fastchunk {

// Memory for many buffers of one size, in huge pages: a page fault for every 4 KiB takes longer
// than decoding them. A freed buffer is used again, and all are given back once none is in use.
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
  std::vector<void*> slabs_;
  size_t left_in_slab_ = 0;
  uint8_t* next_in_slab_ = nullptr;
  size_t taken_ = 0;  // bytes, not counting those taken again
  Freed* freed_ = nullptr;
};

}  // namespace fastchunk
