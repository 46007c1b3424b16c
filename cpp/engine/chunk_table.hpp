// Where the chunks of one call are stored.
#pragma once

#include <string>

#include "geometry/targets.hpp"
#include "io/file.hpp"

namespace fastchunk {

// A file or a buffer that holds a chunk, a shard, or many of either.
struct Blob {
  // An unfetched blob is one whose bytes the caller has not supplied. Its chunks are served from
  // the cache if possible, and are otherwise skipped and reported as unavailable.
  enum class Kind : uint8_t { absent, unfetched, memory, path, file };

  Kind kind = Kind::absent;
  Bytes memory{};
  const char* path = nullptr;
  const File* file = nullptr;
};

// Files that are named after their position, as a Zarr store's are.
struct Folder {
  std::string prefix;
  char separator;

  std::string path_of(Position position) const;
};

// Where one chunk lies. Python sees these as a structured dtype.
struct Extent {
  static constexpr int64_t kAbsent = -1;
  static constexpr int64_t kWhole = -1;

  int64_t chunk;  // its number in the Targets
  int64_t blob;   // or kAbsent
  int64_t offset = 0;
  int64_t size = kWhole;
  int64_t skipped = 0;  // HDF5's mask of filters that were not applied
};

class Cache;

// Says where to find the chunks that a call processes. Each chunk is one row of the table.
struct ChunkTable {
  std::span<const Blob> blobs;
  const Folder* folder = nullptr;  // in place of `blobs`
  // If there are no extents, every chunk of the Targets takes up the whole of its blob.
  std::optional<std::span<const Extent>> extents;
  size_t shards_entered = 0;  // levels of sharding that the extents have already resolved
  bool paths_may_be_missing = false;
  Cache* shard_indexes = nullptr;  // caches the indexes of shard files between calls
  // This is the version of blobs that are not paths. Without it, a cached chunk is used only if its
  // stored bytes, which must be in memory, are still the same.
  std::optional<int64_t> generation = 0;

  std::string path_of(const Targets& targets, size_t blob) const {
    return folder != nullptr ? folder->path_of(targets.blobs()[blob]) : blobs[blob].path;
  }
  size_t rows(const Targets& targets) const {
    return extents ? extents->size() : targets.chunks().size();
  }
  Extent row(const Targets& targets, size_t nth) const {
    return extents ? (*extents)[nth] : Extent{int64_t(nth), int64_t(targets.blob_of(nth))};
  }
};

// Where the chunks of one file lie, by their position.
class FileIndex {
 public:
  explicit FileIndex(size_t rank) : positions_(rank) {}

  void add(Position position, const Extent& extent);
  // Returns an extent for each of the targets' chunks. It is either in blob 0, or absent.
  std::vector<Extent> find(const Targets& targets) const;
  const Positions& positions() const { return positions_.positions(); }
  size_t bytes() const { return positions_.bytes() + extents_.capacity() * sizeof(Extent); }

 private:
  Numbering positions_;
  std::vector<Extent> extents_;
};

}  // namespace fastchunk
