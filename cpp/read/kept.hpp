// One bound on all the memory that is kept between calls without the user having asked for it:
// default caches, and copies of indexes.
#pragma once

#include <memory>

#include "engine/chunk_table.hpp"

namespace fastchunk {

// Something that can be emptied at any time. Its destructor must first call `kept::forget`.
class Kept {
 public:
  virtual size_t kept_bytes() = 0;
  virtual void clear() = 0;

 protected:
  ~Kept() = default;
};

namespace kept {

size_t bound();

// Records the item's current size, which must be within the bound, and marks it as the most
// recently used. While the total is over the bound, other items are emptied, least recently used
// first. The caller must not hold any cache's mutex.
void note_use(Kept& item);

void forget(Kept& item);

}  // namespace kept

// Keeps a file's index for as long as the bound allows.
class KeptIndex final : Kept {
 public:
  KeptIndex() = default;
  KeptIndex(const KeptIndex&) = delete;
  KeptIndex& operator=(const KeptIndex&) = delete;
  ~KeptIndex() { kept::forget(*this); }

  // An index that exceeds the bound by itself is not kept.
  void keep(std::shared_ptr<FileIndex> index);
  // Returns null if there is no index, or if it has been dropped.
  std::shared_ptr<FileIndex> get();

 private:
  size_t kept_bytes() override { return index_ ? index_->bytes() : 0; }
  void clear() override { index_.reset(); }

  std::shared_ptr<FileIndex> index_;  // guarded by the bound's mutex
};

}  // namespace fastchunk
