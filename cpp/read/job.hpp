// One call's work, as plain views of memory that the caller keeps alive.
#pragma once

#include "engine/chunk_table.hpp"
#include "engine/encoding.hpp"
#include "engine/runtime.hpp"

namespace fastchunk {

struct Block;

// A destination beside the scatter, which uses each block and keeps none of it.
class Consumer {
 public:
  // Forgets the blocks so far, because the job starts again.
  virtual void start_job() = 0;
  virtual void start_chunk(Position position) = 0;
  // The ranges of a chunk come in order. Together they cover what is selected of it.
  virtual void take(const Placement& placement, const Block& block, Range range) = 0;

 protected:
  ~Consumer() = default;
};

// The caller promises that `out` has the shape of the Targets, and that no two of its elements
// overlap each other or a blob. Nothing is assumed about the stored bytes.
struct Job {
  const Encoding& encoding;
  const Targets& targets;
  ChunkTable table{};
  Conversion conversion{};  // from the array's dtype to that of `out`
  View out{};
  // True if the elements of `out` occupy one block of memory without gaps, starting at its data
  // pointer. It is false for a mapped file, which may be larger than RAM.
  bool out_is_dense_heap = false;
  bool out_is_zeroed = false;  // if true, blocks known to be zero need not be written
  Cache* cache = nullptr;      // of decoded chunks
  Runtime runtime{};
  // If this is set, `out` has no memory and strides of 0, and the runtime must have one thread.
  Consumer* consumer = nullptr;

  size_t rows() const { return table.rows(targets); }
  Extent row(size_t nth) const { return table.row(targets, nth); }
  // These return the sizes of a chunk and of the result, in bytes of the result's type.
  size_t chunk_size() const { return encoding.grid.elements() * out.element_size; }
  size_t out_size() const;
};

// Decodes the job's chunks. When it returns or throws, no thread is using the job any more. Returns
// the chunks whose blob was not available: those of missing files, which have taken the fill value,
// and those of unfetched blobs that were not in the cache.
std::vector<int64_t> run(const Job& job);

// Runs several jobs as one call. They must write to different elements. Jobs run in parallel, with
// one thread each if there are many. If there are few, each may use several threads, and a job that
// can keep all threads busy runs on its own. `run_one` is called for each job, with its share of
// the runtime.
void run_together(std::span<const Job> jobs, const Runtime& runtime,
                  const std::function<void(size_t nth, const Job&)>& run_one);

// Decodes all the blobs and concatenates the results, which form the single chunk of the Targets.
void run_end_to_end(const Job& job);

}  // namespace fastchunk
