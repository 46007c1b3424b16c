#include "read/schedule.hpp"

#include "read/checked_chunks.hpp"
#include "read/new_pages.hpp"

namespace fastchunk {
namespace {

// Copying is about this many times as fast as decoding.
constexpr size_t kCopiesPerDecode = 8;
// With this many tasks per thread, the threads finish within a few per cent of each other.
constexpr size_t kTasksPerThread = 16;
// For a job with at most this many chunks, the estimate may look at what is selected of each, which
// can show that one thread is enough.
constexpr size_t kFewChunks = 8;

}  // namespace

Schedule::Schedule(const Job& job, std::optional<size_t> given_work)
    : job_(job),
      cached_(job),
      work_(given_work ? *given_work : estimate_work()),
      streaming_(job.consumer == nullptr && job.out_size() >= tuning().streaming_from) {
  const auto blobs = job.table.blobs;
  const bool opens_files = job.table.folder != nullptr || (!blobs.empty() && blobs[0].path);
  // Allow two descriptors per thread. A file stays open from its first task to its last, and those
  // may run on different threads. So a thread may leave one file open while it reads another.
  const Needs needs{.bytes = job.encoding.chunk_size(),
                    .uses_files = opens_files || (!blobs.empty() && blobs[0].file != nullptr),
                    .descriptors = opens_files ? 2U : 0U};
  const bool converts = !job.conversion.empty() || !job.encoding.filters.empty();
  const bool only_copies = !needs.uses_files && !converts && is_uncompressed(job.encoding.chain);
  const size_t work = std::min(only_copies ? work_ / kCopiesPerDecode : work_, SIZE_MAX / 2);
  threads_ = threads_for(work + job.rows() * kCostOfChunk, job.runtime, needs);

  // Do not divide chunks that may be decoded into a cache. One thread decodes such a chunk whole,
  // and the threads with its other portions would only wait.
  const bool fills_cache =
      job.cache != nullptr &&
      (job.cache->is_default() || !job.targets.is_selection() || !job.table.generation);
  if (threads_.working == 1 || fills_cache || is_sequential(job.encoding.filters)) return;
  if (may_be_divisible(job.encoding.chain)) {
    portions_ = portions_for(work);
  } else {
    divides_after_checksums_ = !given_work && is_worth_checking_first(job, threads_.working);
  }
}

size_t Schedule::estimate_work() const {
  const Chain chain = job_.encoding.chain;
  const size_t rows = job_.rows();
  const size_t cached = cached_.count();
  const size_t copied = job_.out_size() / job_.targets.chunks().size() * cached;
  const auto blobs = job_.table.blobs;
  if (cached == rows || (!blobs.empty() && blobs[0].kind == Blob::Kind::unfetched)) return copied;
  size_t decoded = saturating_product(rows - cached, job_.encoding.chunk_size());
  const bool skips = may_be_divisible(chain) && (job_.cache == nullptr || is_uncompressed(chain));
  if (skips && rows <= kFewChunks && job_.targets.is_selection() && decoded > 2 * job_.out_size()) {
    decoded = 0;
    Placement placement;
    for (size_t row = 0; row < rows; ++row) {
      job_.targets.place(job_.row(row).chunk, 0, job_.out, placement);
      decoded += placement.selected().size();
    }
  }
  return std::max(saturating_product(decoded, decoding_cost(chain)),
                  job_.table.extents ? copied : job_.out_size());
}

size_t Schedule::portions_for(size_t work) const {
  const size_t rows = job_.rows();
  size_t wanted = divide_up(threads_.working * kTasksPerThread, rows);
  // With linked blocks, each portion must go through all the stored blocks before its own. So use
  // only as many portions as the threads need.
  if (const Format* format = job_.encoding.chain.empty() ? nullptr : job_.encoding.chain[0].format;
      format != nullptr && format->has_linked_blocks) {
    wanted = std::min(wanted, std::max<size_t>(divide_up(threads_.working, rows), 2));
  }
  size_t least = divide_up(tuning().per_thread, 4);
  // Use larger portions for boxes and points. They may skip most of a chunk, and every portion must
  // compute the placements of all of them.
  for (size_t row = 0; row < rows && wanted > 1 && !job_.targets.is_selection(); ++row) {
    const size_t queries = job_.targets.queries_in(job_.row(row).chunk);
    least = std::max(least, saturating_product(tuning().per_thread, 4 + queries / 64));
  }
  return std::clamp<size_t>(work / rows / least, 1, wanted);
}

std::vector<int64_t> Schedule::each(size_t count, Threads threads, size_t uses,
                                    const std::function<void(Worker&, size_t)>& task) const {
  Worker::Shared shared(job_, cached_, streaming_, uses);
  shared.divides_after_checksums = divides_after_checksums_;
  // Use as many threads as prefaulting the result can occupy, even if decoding needs fewer. This
  // job may be only the first of several that fill the result.
  NewPages pages(job_);
  const size_t mappers = pages.useful_threads();
  threads.working = std::max<size_t>(threads.working, mappers);
  const auto work = [&](Tasks& tasks) {
    pages.map(tasks);
    Worker worker(shared, tasks);
    try {
      while (const auto index = tasks.take()) {
        if (*index < count) task(worker, *index);
      }
    } catch (Failure& failure) {
      failure.chunk = job_.row(worker.current_row()).chunk;
      failure.blob = job_.row(worker.current_row()).blob;
      throw;
    }
  };
  try {
    share(std::max(count, mappers), threads, std::cref(work), job_.runtime.poll);
  } catch (const Failure& failure) {
    if (failure.kind == Failure::Kind::damaged) shared.blobs.require_unchanged();
    throw;
  }
  shared.blobs.require_unchanged();
  return shared.unavailable();
}

}  // namespace fastchunk
