#pragma once

#include <atomic>
#include <mutex>

#include "write/job.hpp"

namespace fastchunk {

// One version of a stored shard. Only its index is read into memory.
class OldShard {
 public:
  OldShard(const WriteJob& job, OldBlob blob, Arena& arena);

  // These return nothing if the inner chunk is absent.
  std::optional<Range> find(size_t entry) const;
  std::optional<Input> chunk(size_t chunk, Arena& arena) const;

  Segment segment(Range range) const;
  // True if both are known to be the same version, without comparing any bytes.
  bool is_same_blob(const OldShard& other) const;
  // True if both versions store the same bytes for this inner chunk.
  bool has_same(size_t chunk, const OldShard& other, Arena& arena) const;

 private:
  const WriteJob& job_;
  OldBlob blob_;
  size_t size_ = 0;
  std::vector<uint8_t> index_;  // empty if the shard is absent
};

// The new inner chunks of a shard that is being written.
class NewShard {
 public:
  // `chunks` lists the inner chunks that the write touches. `stored` has a buffer for the encoded
  // bytes of each.
  void start(std::span<const size_t> chunks, std::span<std::vector<uint8_t>> stored);

  // Any thread may call these two methods. `open_base` returns the base, which is the version of
  // the shard that partly covered chunks are merged with. Its first call opens the base. `set`
  // records a chunk's encoded bytes, or that the chunk is empty if none are given.
  const OldShard& open_base(const WriteJob& job, Sink& sink, size_t blob, Arena& arena);
  void set(size_t nth, std::optional<Bytes> stored);

  // The remaining methods are only for the thread that stores the shard.
  // `base` returns null if no base was opened, if reading it failed, or if it may have been
  // overwritten in place while it was being read.
  const OldShard* base(const Sink& sink) const;
  // Returns the segments of the shard, or none if all its chunks are empty. Chunks that the
  // write does not touch are taken from `old` without being decoded.
  std::vector<Segment> assemble(const WriteJob& job, const OldShard& old, Arena& arena) const;
  void release();

  std::atomic<size_t> tasks_done = 0;
  std::atomic<bool> base_has_failed = false;

 private:
  std::span<const size_t> chunks_;
  std::span<std::vector<uint8_t>> stored_;
  std::mutex opening_base_;
  std::atomic<bool> has_base_ = false;
  std::unique_ptr<OldShard> base_;
  uint64_t writes_before_base_ = 0;
};

}  // namespace fastchunk
