// The storage that a write reads old blobs from and stores new ones in.
#pragma once

#include <map>

#include "engine/chunk_table.hpp"
#include "io/input.hpp"
#include "io/replace.hpp"
#include "write/locks.hpp"

namespace fastchunk {

// A blob's contents before the write. An open file keeps its contents even if it is replaced.
struct OldBlob {
  std::unique_ptr<File> file{};
  std::optional<Bytes> memory{};
  uint32_t skipped = 0;  // HDF5's mask of the filters that were not applied

  // Returns nothing if the blob is absent.
  std::optional<Input> input(Arena& arena) const;
  Version version() const { return file ? file->version() : Version{}; }
};

// Several threads call a sink at once.
class Sink {
 public:
  // Locks the blob against other writers. The default takes no lock, and is for sinks whose user
  // has already locked the blobs.
  virtual std::unique_ptr<BlobLock> lock(size_t /*blob*/, Tasks& /*tasks*/) { return nullptr; }
  virtual OldBlob open(size_t blob) = 0;
  // Stores the segments as the blob's new contents, or removes the blob if there are none. Returns
  // false if the precondition fails.
  virtual bool store(size_t blob, std::span<const Segment> segments, const Precondition& only) = 0;
  // True if the blob is known to be absent.
  virtual bool lacks(size_t /*blob*/) { return false; }
  virtual bool uses_files() const { return false; }

 protected:
  ~Sink() = default;
};

// Stores each blob as a file, either in the table's folder or at the path that the table lists for
// it.
class FileSink final : public Sink {
 public:
  FileSink(const ChunkTable& table, const Targets& targets) : table_(table), targets_(targets) {}

  std::unique_ptr<BlobLock> lock(size_t blob, Tasks& tasks) override;
  OldBlob open(size_t blob) override;
  bool store(size_t blob, std::span<const Segment> segments, const Precondition& only) override;
  bool lacks(size_t blob) override;
  bool uses_files() const override { return true; }

 private:
  const ChunkTable& table_;
  const Targets& targets_;
  RealPaths real_paths_;
};

// Leaves the new blobs in memory, for the caller to store. Each blob needs a slot beforehand.
class MemorySink final : public Sink {
 public:
  struct Slot {
    std::optional<Bytes> old{};
    uint32_t skipped = 0;
    std::unique_ptr<uint8_t[]> bytes{};  // null if the blob is to be removed
    size_t size = 0;
  };

  OldBlob open(size_t blob) override;
  bool store(size_t blob, std::span<const Segment> segments, const Precondition& only) override;

  std::map<size_t, Slot> slots;
};

}  // namespace fastchunk
