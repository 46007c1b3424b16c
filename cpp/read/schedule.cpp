#include "read/schedule.hpp"

#include "base/system.hpp"

namespace fastchunk {
namespace {

// Copying is about this much faster than decoding.
constexpr size_t kCopiesPerDecode = 8;
// With this many tasks each, threads finish within a few per cent of each other.
constexpr size_t kTasksPerThread = 16;
// A few huge pages, so that threads rarely meet in one.
constexpr size_t kPopulationStep = 8 * kMiB;

}  // namespace

Schedule::Schedule(const Job& job, size_t work)
    : job_(job), streaming_(job.out_size() >= tuning().streaming_from) {
  const auto blobs = job.table.blobs;
  const bool uses_files =
      job.table.folder != nullptr ||
      (!blobs.empty() && (blobs[0].path != nullptr || blobs[0].file != nullptr));
  const bool converts = !job.conversion.empty() || !job.encoding.filters.empty();
  if (!uses_files && !converts && is_uncompressed(job.encoding.chain)) work /= kCopiesPerDecode;
  work = std::min(work, SIZE_MAX / 2);
  threads_ = threads_for(work + job.rows() * kCostOfChunk, job.runtime, job.encoding.chunk_size(),
                         uses_files);
  // One thread decodes a chunk for a cache, while those with its other parts would only wait.
  const bool fills_cache = job.cache != nullptr && job.cache->is_default();
  if (threads_.working > 1 && job.targets.is_selection() && may_be_divisible(job.encoding.chain) &&
      !is_sequential(job.encoding.filters) && !fills_cache) {
    size_t wanted = divide_up(threads_.working * kTasksPerThread, job.rows());
    // Each part must then read all that is stored before it, so there are as few as will do.
    if (const Format* format = job.encoding.chain.empty() ? nullptr : job.encoding.chain[0].format;
        format != nullptr && format->has_linked_blocks) {
      wanted = std::min(wanted, std::max<size_t>(divide_up(threads_.working, job.rows()), 2));
    }
    parts_ = std::clamp<size_t>(work / job.rows() / divide_up(tuning().per_thread, 4), 1, wanted);
  }
}

// Left to page faults, new memory is mapped a page at a time, and threads that touch the same
// huge page each clear one, all but one in vain. Mapping it beforehand is up to 1.7 times faster.
void Schedule::populate() const {
  const size_t size = job_.out_size();
  uint8_t* out = job_.out.data;
  if (!job_.out_is_dense_heap || size < kPopulationStep || !system::is_untouched(out + size / 2)) {
    return;
  }
  const auto work = [&](Tasks& tasks) {
    while (const auto step = tasks.take()) {
      const size_t offset = *step * kPopulationStep;
      system::populate(out + offset, std::min(kPopulationStep, size - offset));
    }
  };
  share(divide_up(size, kPopulationStep), {threads_.working}, std::cref(work), job_.runtime.poll);
}

std::vector<int64_t> Schedule::each(size_t count, Threads threads, size_t uses,
                                    const std::function<void(Worker&, size_t)>& task) const {
  Worker::Shared shared(job_, streaming_, uses);
  const auto work = [&](Tasks& tasks) {
    Worker worker(shared, tasks);
    try {
      while (const auto index = tasks.take()) task(worker, *index);
    } catch (Failure& failure) {
      failure.chunk = job_.row(worker.current_row()).chunk;
      failure.blob = job_.row(worker.current_row()).blob;
      throw;
    }
  };
  share(count, threads, std::cref(work), job_.runtime.poll);
  std::vector<int64_t> chunks = std::move(shared.not_at_hand);
  std::ranges::sort(chunks);
  chunks.erase(std::unique(chunks.begin(), chunks.end()), chunks.end());
  return chunks;
}

}  // namespace fastchunk
