// Cuts a job into tasks, and decides how many threads share them.
#include "engine/job.hpp"

#include "base/system.hpp"
#include "engine/worker.hpp"
#include "formats/raw.hpp"

namespace fastchunk {
namespace {

// Opening a chunk takes about as long as decoding this much.
constexpr size_t kCostOfChunk = 8 * kKiB;
// Copying is about this much faster than decoding.
constexpr size_t kCopiesPerDecode = 8;
// With this many tasks each, threads finish within a few per cent of each other.
constexpr size_t kTasksPerThread = 16;
// Rows of this length stream nearly as fast as endless ones.
constexpr size_t kLongRow = 1024;
// Each lane adds a call for every piece, and makes the pieces shorter.
constexpr size_t kMostLanes = 32;
// A few huge pages, so that threads rarely meet in one.
constexpr size_t kPopulationStep = 8 * kMiB;

class Schedule {
 public:
  explicit Schedule(const Job& job)
      : job_(job),
        chunks_(job.chunk_count()),
        streaming_(job.out_size() >= tuning().streaming_from) {
    size_t work = job.end_to_end ? job.chunk_size() : saturating_product(chunks_, job.chunk_size());
    if (only_copies()) work /= kCopiesPerDecode;
    const size_t useful = work / tuning().per_thread + chunks_ * kCostOfChunk / tuning().per_thread;
    if (useful > 1) {
      threads_ = std::min<size_t>(useful, job.threads != 0 ? job.threads : system::usable_cpus());
    }
    if (threads_ > 1 && may_be_divisible(job.chain)) {
      const size_t wanted = divide_up(threads_ * kTasksPerThread, chunks_);
      parts_ = std::clamp<size_t>(work / chunks_ / divide_up(tuning().per_thread, 4), 1, wanted);
    }
  }

  void run() const {
    populate_new_memory();
    job_.end_to_end ? run_end_to_end() : run_grid();
  }

 private:
  void run_grid() const {
    const size_t lanes = lanes_of_strip();
    if (lanes == 1) {
      each(chunks_ * parts_, threads_, [&](Worker& worker, size_t task) {
        worker.decode_part(task / parts_, {0, job_.chunk_size()}, {task % parts_, parts_});
      });
      return;
    }
    // Strips of even width, that start afresh with each row of chunks.
    const size_t row = row_of_chunks();
    const size_t strips = divide_up(row, lanes);
    const auto boundary = [&](size_t task) {
      return std::min(chunks_, task / strips * row + task % strips * row / strips);
    };
    each(divide_up(chunks_, row) * strips, threads_, [&](Worker& worker, size_t task) {
      worker.decode_strips({boundary(task), boundary(task + 1)});
    });
  }

  void run_end_to_end() const {
    const size_t total = job_.chunk_size();
    std::vector<std::optional<size_t>> sizes(chunks_, total);
    if (chunks_ > 1) {
      each(chunks_, std::min<size_t>(threads_, 1 + chunks_ * kCostOfChunk / tuning().per_thread),
           [&](Worker& worker, size_t chunk) { sizes[chunk] = worker.stated_size_of(chunk); });
    }
    if (!std::ranges::all_of(sizes, [](const auto& size) { return size.has_value(); })) {
      size_t end = 0;
      each(1, 1, [&](Worker& worker, size_t /*task*/) {
        for (size_t chunk = 0; chunk < chunks_; ++chunk) {
          end += worker.decode_unsized(chunk, {end, total});
        }
      });
      if (end != total) refuse_total(chunks_ - 1, end);
      return;
    }

    std::vector<size_t> ends(chunks_ + 1);
    for (size_t chunk = 0; chunk < chunks_; ++chunk) {
      ends[chunk + 1] = ends[chunk] + std::min(sizes[chunk].value_or(0), SIZE_MAX - ends[chunk]);
      if (ends[chunk + 1] > total) refuse_total(chunk, ends[chunk + 1]);
    }
    if (ends.back() != total) refuse_total(chunks_ - 1, ends.back());
    each(chunks_ * parts_, threads_, [&](Worker& worker, size_t task) {
      const size_t chunk = task / parts_;
      worker.decode_part(chunk, {ends[chunk], ends[chunk + 1]}, {task % parts_, parts_});
    });
  }

  bool only_copies() const {
    const auto is_raw = [](const Step& step) { return step.format == &kRaw; };
    return std::ranges::all_of(job_.chain, is_raw) &&
           (job_.blobs.empty() || job_.blobs.front().kind == Blob::Kind::memory);
  }

  template <class Do>
  void each(size_t count, size_t threads, const Do& task) const {
    const auto work = [&](Tasks& tasks) {
      Worker worker(job_, streaming_, tasks);
      try {
        while (const auto index = tasks.take()) task(worker, *index);
      } catch (Failure& failure) {
        failure.chunk = worker.current_chunk();
        throw;
      }
    };
    share(count, threads, std::cref(work), job_.poll);
  }

  [[noreturn]] void refuse_total(size_t chunk, size_t found) const {
    Failure failure(Failure::Kind::damaged,
                    concatenate("the chunks up to this one decode to ", found, " bytes, expected ",
                                job_.chunk_size(), " from all ", chunks_));
    failure.chunk = chunk;
    throw std::move(failure);
  }

  // The number of consecutive chunks that are neighbours along one axis.
  size_t row_of_chunks() const {
    for (auto axis = job_.axes.rbegin(); axis != job_.axes.rend(); ++axis) {
      if (axis->chunks() > 1) return axis->chunks();
    }
    return 1;
  }

  size_t lanes_of_strip() const {
    if (!streaming_ || row_of_chunks() == 1) return 1;
    // The second chunk of a row is whole, unless the row is too short to matter.
    Placement sample;
    sample.locate(job_, row_of_chunks() > 2 ? 1 : 0);
    const size_t run = sample.run_size();
    const bool mostly_selected = sample.runs() * run >= job_.chunk_size() / 4;
    if (sample.runs() == 1 || !mostly_selected || 2 * run >= kLongRow) return 1;
    const size_t for_balance = threads_ == 1 ? chunks_ : chunks_ / (4 * threads_);
    return std::clamp<size_t>(std::min(divide_up(kLongRow, run), for_balance), 1, kMostLanes);
  }

  // Left to page faults, new memory is mapped a page at a time, and threads that touch the same
  // huge page each clear one, all but one in vain. Mapping it beforehand is up to 1.7 times faster.
  void populate_new_memory() const {
    const size_t size = job_.out_size();
    if (!job_.out_is_dense_heap || size < kPopulationStep ||
        !system::is_untouched(job_.out + size / 2)) {
      return;
    }
    const auto work = [&](Tasks& tasks) {
      while (const auto step = tasks.take()) {
        const size_t offset = *step * kPopulationStep;
        system::populate(job_.out + offset, std::min(kPopulationStep, size - offset));
      }
    };
    share(divide_up(size, kPopulationStep), threads_, std::cref(work), job_.poll);
  }

  const Job& job_;
  size_t chunks_;
  bool streaming_;
  size_t threads_ = 1;
  size_t parts_ = 1;  // of each chunk
};

}  // namespace

size_t Job::chunk_size() const {
  size_t size = element_size;
  for (const Axis& axis : axes) size *= axis.chunk_length;
  return size;
}

size_t Job::out_size() const {
  size_t size = element_size;
  for (const Axis& axis : axes) size *= axis.count();
  return size;
}

void run(const Job& job) {
  if (job.chunk_count() != 0) Schedule(job).run();
}

}  // namespace fastchunk
