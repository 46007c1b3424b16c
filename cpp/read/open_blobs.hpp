#pragma once

#include <map>

#include "io/input.hpp"
#include "read/cache.hpp"
#include "read/job.hpp"

namespace fastchunk {

// Opens the blobs of one job, for all of its threads. A file is opened once, by the first task that
// needs it, and closed by the last. So a shard's index and chunks, and all parts of a divided
// chunk, come from the same version of the file.
class OpenBlobs {
  struct Shared;
  struct Release {
    void operator()(Shared* shared) const;
  };

 public:
  // Keeps a blob open.
  using Lease = std::unique_ptr<Shared, Release>;

  struct Opened {
    Lease lease{};
    std::optional<Input> input{};      // the chunk's stored bytes, unless it is absent
    std::optional<Version> version{};  // set only if the chunk can be cached
    bool is_available = true;          // false for a missing file or an unfetched blob
  };

  // Each row will be opened `uses` times.
  OpenBlobs(const Job& job, size_t uses);

  Opened open(const Extent& extent, Arena& arena);
  // Throws ESTALE if another program has written to one of the files in place while it was open.
  // Call this once all threads have finished.
  void require_unchanged() const;

 private:
  struct Shared {
    std::atomic<size_t> uses_left = 0;
    std::mutex mutex;
    std::optional<File> file;
    bool has_changed = false;
    std::string path;
    // The key is the level of sharding, and the shard's offset and size in the blob.
    std::map<std::array<size_t, 3>, Cache::Data> indexes;
    // Once these are set, a shard's inner chunks are found without the mutex.
    std::atomic<const File*> open_file = nullptr;
    std::atomic<const uint8_t*> outermost_index = nullptr;
  };

  const File& open_file(Shared& shared, size_t blob);
  const uint8_t* index_of(const Opened& opened, const Input& shard, size_t level, size_t offset,
                          Arena& arena) const;
  void enter_shards(Opened& opened, const Extent& extent, Arena& arena);

  const Job& job_;
  std::vector<Shared> shared_;  // for each blob; empty if none is a path or a shard
};

}  // namespace fastchunk
