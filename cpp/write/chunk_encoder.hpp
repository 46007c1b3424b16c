#pragma once

#include "write/job.hpp"

namespace fastchunk {

// Turns the caller's values into the stored bytes of a chunk. Each thread has its own.
class ChunkEncoder {
 public:
  // The encoder may divide each chunk among `threads`, if the chunk's format allows that.
  ChunkEncoder(const WriteJob& job, Threads threads);
  ChunkEncoder(const ChunkEncoder&) = delete;
  ChunkEncoder& operator=(const ChunkEncoder&) = delete;
  ~ChunkEncoder();

  Arena& arena() { return *arena_; }
  // Returns the chunk's stored bytes, which are valid until the arena is reset. Returns nothing if
  // the chunk counts as empty under `WriteJob::empty`.
  std::optional<Bytes> encode(size_t chunk, const std::optional<Input>& old, uint32_t skipped = 0);

 private:
  uint8_t* old_values(const std::optional<Input>& old, uint32_t skipped);
  bool is_empty(Supply& supply);
  bool holds_only_fill(Bytes elements) const;

  const WriteJob& job_;
  Threads threads_;
  std::unique_ptr<Arena> arena_;
  Placement placement_;
  std::vector<uint8_t> fill_;  // the fill value, repeated a whole number of times
};

}  // namespace fastchunk
