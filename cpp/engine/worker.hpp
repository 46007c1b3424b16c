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
  void decode_part(size_t chunk, Part part);

  // A chunk that is `stretch` of an end-to-end job, or if not `exact` some first part of that.
  // Returns its size.
  size_t decode_stretch(size_t chunk, Range stretch, bool exact, Part part);
  std::optional<size_t> stated_size_of(size_t chunk);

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

  static std::unique_ptr<Workspace>& idle_workspace();
  static std::unique_ptr<Workspace> take_workspace();

  template <class Action>
  auto blaming(size_t chunk, const Action& action);
  bool can_have_share(size_t chunk, Part part);
  void start(size_t cell, Range stretch);
  bool add_lane(size_t chunk, bool exact, bool in_strip);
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
  Range stretch_;              // of the placement's offsets, which the current chunks cover
  uint8_t* direct_ = nullptr;  // where that goes, if it is one chunk that goes to one place
};

}  // namespace fastchunk
