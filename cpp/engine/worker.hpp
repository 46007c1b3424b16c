#pragma once

#include <memory>

#include "engine/pool.hpp"
#include "engine/sources.hpp"
#include "engine/writer.hpp"

namespace fastchunk {

// The scratch that the lanes of a strip may take together. It keeps a thread under 8 MiB.
inline constexpr size_t kStripBudget = 3 * kMiB;

// Share `index` of `count` equal shares of a chunk.
struct Part {
  size_t index = 0;
  size_t count = 1;
};

// One thread's work on one job: it opens chunks, and takes their blocks to the Writer.
class Worker {
 public:
  Worker(const Job& job, bool streaming, Tasks& tasks);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Chunks of a grid, in strips as far as they lie side by side.
  void decode_strips(Range chunks);

  // `stretch` is the whole of a grid's chunk, or where a chunk lies among those laid end to end.
  void decode_part(size_t chunk, Range stretch, Part part);

  // An end-to-end chunk that fills some first part of `room`. Returns its size.
  size_t decode_unsized(size_t chunk, Range room);
  std::optional<size_t> stated_size_of(size_t chunk);

  // The chunk whose stored bytes were last used, and so the one that a Failure is about.
  size_t current_chunk() const { return current_chunk_; }

 private:
  struct Lane {
    size_t chunk;
    std::optional<ChunkReader> reader;  // none for the fill value
  };

  // What a thread keeps from job to job, so that its memory is mapped and in cache.
  struct Workspace {
    Arena arena;
    Writer::Buffers buffers;
    Placement placement;
    Placement neighbour;
    std::vector<Lane> lanes;
    std::vector<Block> blocks;  // each lane's current one
    std::vector<uint8_t> fill;
  };

  static std::unique_ptr<Workspace> take_workspace();

  void start(size_t chunk, Range stretch);
  std::optional<Source> open(size_t chunk);
  bool continues_strip(size_t chunk, size_t lanes);
  void add_lane(const std::optional<Source>& source, bool exact);
  Block fill_block();
  Range share_of(Part part) const;
  void advance(size_t lane, Range wanted);
  void pump(Range range);

  const Job& job_;
  Tasks& tasks_;
  bool streaming_;
  std::unique_ptr<Workspace> space_;
  Sources sources_;
  Writer writer_;
  size_t current_chunk_ = 0;
  Range stretch_;              // of the placement's offsets, which the current chunks cover
  uint8_t* direct_ = nullptr;  // where that goes, if to one place, which a strip never does
};

}  // namespace fastchunk
