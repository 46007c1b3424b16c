#pragma once

#include <memory>

#include "base/pool.hpp"
#include "codecs/element_reader.hpp"
#include "read/cached_chunks.hpp"
#include "read/scatter.hpp"

namespace fastchunk {

// The lanes of a strip may use this much scratch memory together, which keeps a thread under 8 MiB.
inline constexpr size_t kStripBudget = 3 * kMiB;

// Identifies portion number `index` of a chunk that is divided into `count` portions.
struct Portion {
  size_t index = 0;
  size_t count = 1;
};

// Does one thread's work on one job: it opens chunks, decodes their blocks, and copies each block
// to all the targets that want it.
class Worker {
 public:
  // What the workers of a job have in common.
  struct Shared {
    Shared(const Job& its_job, const CachedChunks& its_cached, bool is_streaming, size_t uses);

    // Returns the chunks whose blob was not available, in order.
    std::vector<int64_t> unavailable() const;

    const Job& job;
    const CachedChunks& cached;
    bool streaming;
    bool divides_after_checksums = false;
    OpenBlobs blobs;
    Conversion conversion;  // the encoding's filters, then the job's conversion
    std::vector<std::atomic<bool>> is_unavailable;  // for each row
  };

  Worker(Shared& shared, Tasks& tasks);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Decodes these rows of the table. Chunks that lie side by side are decoded together, as strips.
  void decode_strips(Range rows);

  // Decodes one portion of the chunk in `row`. `stretch` is normally the whole chunk. When blobs
  // are decoded end to end, it is this blob's range within their concatenation.
  void decode_portion(size_t row, Range stretch, Portion portion);

  // Decodes an end-to-end blob of unknown size into the start of `room`, and returns its size.
  size_t decode_unsized(size_t row, Range room);
  std::optional<size_t> stated_size_of(size_t row);

  // Returns the row whose stored bytes were last used, which is the one that a Failure is about.
  size_t current_row() const { return current_row_; }

 private:
  // A chunk that is being decoded.
  struct Lane {
    size_t row;
    OpenBlobs::Opened opened;
    Cache::Data cached{};
    std::optional<ElementReader> reader{};  // none if the chunk takes the fill value
  };

  // A target of the current chunk, and the next offset that it wants.
  struct Pending {
    size_t offset;
    size_t target;
  };

  // What a thread keeps from job to job, so that its memory is mapped and in cache.
  struct Workspace {
    Arena arena;
    Scatter::Buffers buffers;
    Placement placement;
    Placement neighbour;
    std::vector<Pending> pending;
    std::vector<Lane> lanes;
    std::vector<Block> blocks;  // each lane's current one
    std::vector<uint8_t> fill;
  };

  static std::unique_ptr<Workspace> take_workspace();

  void start(size_t row, Range stretch);
  const Placement& place(size_t target);
  Lane& open(size_t row);
  bool use_cache(Lane& lane);
  void start_reader(Lane& lane, bool exact);
  bool continues_strip(size_t row, size_t lanes);
  Block fill_block();
  Range share_of(Portion portion) const;
  Range wanted_from(const Pending& next, size_t end);
  void advance(size_t lane, Range wanted);
  void use(const Placement& placement, Range range);
  void pump(Range range);

  Shared& shared_;
  const Job& job_;
  Tasks& tasks_;
  std::unique_ptr<Workspace> space_;
  Scatter scatter_;
  size_t current_row_ = 0;
  // The first lane's chunk.
  size_t chunk_ = 0;
  // The target of that chunk which the workspace's placement currently describes.
  size_t placed_ = 0;
  // The range that spans what all of that chunk's targets select.
  Range selected_;
  // The range of placement offsets that the lanes cover.
  Range stretch_;
  // The stretch's destination if that is contiguous, so that it can be decoded in place. Otherwise
  // null.
  uint8_t* direct_ = nullptr;
};

}  // namespace fastchunk
