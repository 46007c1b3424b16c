// One write, as plain views of memory that the caller keeps alive.
#pragma once

#include "engine/encoding.hpp"
#include "engine/runtime.hpp"
#include "write/sink.hpp"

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
