// One write, as plain views of memory that the caller keeps alive.
#pragma once

#include "engine/chunk_table.hpp"
#include "engine/encoding.hpp"
#include "engine/runtime.hpp"

namespace fastchunk {

// The Encoding has no filters, and at most one level of shards.
struct WriteJob {
  // Which chunks are left out of storage, as holding only the fill value.
  enum class Empty : uint8_t { none, same_bytes, nan, big_endian_nan };

  const Encoding& encoding;
  const Targets& targets;
  std::vector<int64_t> shape;  // of the array
  View values{};
  Conversion conversion{};  // from the dtype of `values` to the stored one
  Empty empty = Empty::none;
  Runtime runtime{};
};

// Where the blobs of a write come from and go to. Threads call this at once, for different blobs.
class Sink {
 public:
  // A blob's present bytes, if it has any. `skipped` is HDF5's mask of filters.
  struct Old {
    std::optional<Input> input{};
    uint32_t skipped = 0;
  };
  // Makes the parts of the new blob, or none if it is to be absent.
  using Change = std::function<std::span<const Bytes>(const Old&)>;

  // The blob has no other writer until this returns.
  virtual void update(size_t blob, bool needs_old, Arena& arena, const Change& change) = 0;
  virtual bool uses_files() const { return false; }

 protected:
  ~Sink() = default;
};

// Files in a folder, or else at the paths that are the table's blobs.
class FileSink final : public Sink {
 public:
  FileSink(const ChunkTable& table, const Targets& targets) : table_(table), targets_(targets) {}

  void update(size_t blob, bool needs_old, Arena& arena, const Change& change) override;
  bool uses_files() const override { return true; }

 private:
  const ChunkTable& table_;
  const Targets& targets_;
};

// A job with its chunks sorted into blobs, which may then be written a few at a time.
class WritePlan {
 public:
  explicit WritePlan(const WriteJob& job);

  size_t blobs() const { return needs_old_.size(); }
  // Whether some of what the blob holds now must be kept.
  bool needs_old(size_t blob) const { return needs_old_[blob]; }
  // When this returns or throws, no thread is using the job or the sink any more.
  void run(std::span<const size_t> blobs, Sink& sink, const Runtime& runtime) const;

 private:
  std::span<const size_t> chunks_of(size_t blob) const {
    return {&chunks_[starts_[blob]], starts_[blob + 1] - starts_[blob]};
  }

  const WriteJob& job_;
  std::vector<size_t> chunks_;  // blob by blob
  std::vector<size_t> starts_;
  std::vector<bool> is_covered_;  // for each chunk
  std::vector<bool> needs_old_;
};

}  // namespace fastchunk
