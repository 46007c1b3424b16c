#pragma once

#include <atomic>
#include <map>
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

  Part part(Range range) const;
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
  // Any thread may call these two. The base is the version that partly covered chunks are merged
  // with, and the first call opens it. A chunk without stored bytes is empty.
  const OldShard& open_base(const WriteJob& job, Sink& sink, size_t blob, Arena& arena);
  void add(const WriteJob& job, size_t chunk, std::optional<Bytes> stored);

  // The rest is for the thread that stores the shard.
  // Returns null if there is no base, or if it may have changed in place while it was being read.
  const OldShard* base(const Sink& sink);
  // Returns the parts of the shard, or none if all its chunks are empty. Chunks that were not
  // added are taken from `old` without being decoded.
  std::vector<Part> assemble(const WriteJob& job, const OldShard& old, Arena& arena);
  void release() { state_.reset(); }

  std::atomic<size_t> tasks_done = 0;
  std::atomic<bool> base_has_failed = false;

 private:
  struct State {
    std::map<size_t, std::vector<uint8_t>> chunks;  // by entry; no bytes if empty
    std::unique_ptr<OldShard> base;
    uint64_t writes_before_base = 0;
  };

  State& state();

  std::mutex mutex_;
  std::unique_ptr<State> state_;  // only while the shard is under way
};

}  // namespace fastchunk
