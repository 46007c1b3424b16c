#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "write/job.hpp"

namespace fastchunk {

// A shard that is being written: its new inner chunks, and the old shard, from which the others
// are copied without being decoded.
class NewShard {
 public:
  // Any thread may add. Nothing stands for an empty chunk.
  void add(const WriteJob& job, size_t chunk, std::optional<Bytes> stored);

  // The rest is for the shard's owner, in this order.
  void open_old(const WriteJob& job, std::optional<Input> old, Arena& arena);
  std::optional<Input> old_chunk(const WriteJob& job, size_t chunk) const;
  // The parts of the shard, or none if all its chunks are empty.
  std::span<const Bytes> assemble(const WriteJob& job, Arena& arena);
  void release() { state_.reset(); }

  std::atomic<size_t> tasks_done = 0;

 private:
  struct State {
    std::map<size_t, std::vector<uint8_t>> chunks;  // by entry; no bytes if empty
    std::unique_ptr<uint8_t[]> owned;
    Bytes old;
    std::vector<uint8_t> old_index;
    std::vector<Bytes> parts;
  };

  State& state();
  std::optional<Bytes> old_entry(const Sharding& sharding, size_t entry) const;

  std::mutex mutex_;
  std::unique_ptr<State> state_;  // only while the shard is under way
};

}  // namespace fastchunk
