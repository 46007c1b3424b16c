// One write, as plain views of memory that the caller keeps alive.
#pragma once

#include "engine/chunk_table.hpp"
#include "engine/encoding.hpp"
#include "engine/runtime.hpp"
#include "io/replace.hpp"
#include "write/locks.hpp"

namespace fastchunk {

// The Encoding has no filters, and at most one level of shards.
struct WriteJob {
  // Says how to recognise a chunk that holds only the fill value, and so is not stored.
  enum class Empty : uint8_t { none, same_bytes, nan, big_endian_nan };

  const Encoding& encoding;
  const Targets& targets;
  std::vector<int64_t> shape;  // of the array
  View values{};
  Conversion conversion{};  // from the dtype of `values` to the stored one
  Empty empty = Empty::none;
  Runtime runtime{};
};

// A blob's contents before the write. An open file keeps its contents even if it is replaced.
struct OldBlob {
  std::unique_ptr<File> file{};
  std::optional<Bytes> memory{};
  uint32_t skipped = 0;  // HDF5's mask of the filters that were not applied

  // Returns nothing if the blob is absent.
  std::optional<Input> input(Arena& arena) const;
};

// The storage that a write reads old blobs from and stores new ones in. Several threads call it at
// once.
class Sink {
 public:
  // Locks the blob against other writers. The default takes no lock, and is for sinks whose user
  // has already locked the blobs.
  virtual std::optional<BlobLock> lock(size_t /*blob*/, Tasks& /*tasks*/) { return std::nullopt; }
  virtual OldBlob open(size_t blob) = 0;
  // Stores the segments as the blob's new contents, or removes the blob if there are none.
  virtual void store(size_t blob, std::span<const Segment> segments) = 0;
  virtual bool uses_files() const { return false; }

 protected:
  ~Sink() = default;
};

// Stores each blob as a file, either in the table's folder or at the path that the table lists for
// it.
class FileSink final : public Sink {
 public:
  FileSink(const ChunkTable& table, const Targets& targets) : table_(table), targets_(targets) {}

  std::optional<BlobLock> lock(size_t blob, Tasks& tasks) override;
  OldBlob open(size_t blob) override;
  void store(size_t blob, std::span<const Segment> segments) override;
  bool uses_files() const override { return true; }

 private:
  const ChunkTable& table_;
  const Targets& targets_;
  RealPaths real_paths_;
};

class ChunkEncoder;
class NewShard;

// Groups a job's chunks by blob, so that the blobs can be written a few at a time.
class WritePlan {
 public:
  explicit WritePlan(const WriteJob& job);

  size_t blobs() const { return needs_old_.size(); }
  // True if the write covers only part of the blob, so that the rest of its old contents must be
  // kept.
  bool needs_old(size_t blob) const { return needs_old_[blob]; }
  // When this returns or throws, no thread is using the job or the sink any more.
  void run(std::span<const size_t> blobs, Sink& sink, const Runtime& runtime) const;

 private:
  std::span<const size_t> chunks_of(size_t blob) const {
    return {&chunks_[starts_[blob]], starts_[blob + 1] - starts_[blob]};
  }

  void write_chunk(size_t blob, Sink& sink, ChunkEncoder& encoder, Tasks& tasks) const;
  void encode_ahead(size_t blob, size_t nth, NewShard& shard, Sink& sink,
                    ChunkEncoder& encoder) const;
  void write_shard(size_t blob, NewShard& shard, Sink& sink, ChunkEncoder& encoder,
                   Tasks& tasks) const;

  const WriteJob& job_;
  std::vector<size_t> chunks_;  // grouped by blob
  std::vector<size_t> starts_;
  std::vector<bool> is_covered_;  // for each chunk
  std::vector<bool> needs_old_;
};

}  // namespace fastchunk
