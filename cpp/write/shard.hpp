#pragma once

#include <atomic>
#include <mutex>

#include "codecs/digest.hpp"
#include "write/chunk_encoder.hpp"

namespace fastchunk {

// One version of a stored shard. Only its index is read into memory.
class OldShard {
 public:
  OldShard(const WriteJob& job, const OldBlob& blob, Arena& arena);

  // These return nothing if the inner chunk is absent.
  std::optional<Range> find(size_t entry) const;
  std::optional<Input> chunk(size_t chunk, Arena& arena) const;

  Segment segment(Range range) const;

 private:
  const WriteJob& job_;
  const OldBlob& blob_;
  size_t size_ = 0;
  std::vector<uint8_t> index_;  // empty if the shard is absent
};

// The new inner chunks of a shard that is being written.
class NewShard {
 public:
  struct Chunk {
    std::vector<uint8_t> stored;        // empty if it holds only the fill value
    std::optional<Digest> merged_with;  // of the old chunk, if the write covers only a part
  };

  // `numbers` lists the inner chunks that the write touches, and `chunks` has room for each.
  void start(std::span<const size_t> numbers, std::span<Chunk> chunks);

  // Any thread may call these three methods. `open_base` returns the version of the shard that
  // partly covered chunks are merged with before the shard is locked. Its first call opens it.
  const OldShard& open_base(const WriteJob& job, Sink& sink, size_t blob, Arena& arena);
  // Records a chunk's encoded bytes, or that the chunk is empty if none are given.
  void set(size_t nth, std::optional<Bytes> stored);
  // Encodes a partly covered chunk with the values in `old`, unless that has been done already with
  // the same old bytes.
  void merge(size_t nth, const OldShard& old, ChunkEncoder& encoder);

  // The remaining methods are only for the thread that stores the shard.
  void close_base() { base_.reset(); }
  // Returns the segments of the shard, or none if all its chunks are empty. Chunks that the
  // write does not touch are taken from `old` without being decoded.
  std::vector<Segment> assemble(const WriteJob& job, const OldShard& old, Arena& arena) const;
  void release();

  std::atomic<size_t> tasks_done = 0;

 private:
  struct Base {
    Base(const WriteJob& job, OldBlob opened, Arena& arena)
        : blob(std::move(opened)), shard(job, blob, arena) {}

    OldBlob blob;
    OldShard shard;
  };

  std::span<const size_t> numbers_;
  std::span<Chunk> chunks_;
  std::mutex opening_base_;
  std::atomic<bool> has_base_ = false;
  std::unique_ptr<Base> base_;
};

}  // namespace fastchunk
