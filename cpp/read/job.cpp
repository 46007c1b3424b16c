// Cuts a job into tasks.
#include "read/job.hpp"

#include <numeric>

#include "read/schedule.hpp"
#include "read/stale_files.hpp"

namespace fastchunk {
namespace {

// Streaming stores reach nearly their full speed on rows of this length.
constexpr size_t kLongRow = 1024;
// A strip has at most this many lanes, because each lane adds a call for every piece, and makes the
// pieces shorter.
constexpr size_t kMostLanes = 32;
// This many threads decoding LZ4 roughly saturate the memory bandwidth of a large machine.
constexpr size_t kThreadsToFillMemory = 16;
// With this many tasks per thread, no thread stands idle for long at the end of a job.
constexpr size_t kTasksToBalance = 4;

size_t lanes_of_strip(const Job& job, const Schedule& schedule) {
  if (!schedule.streaming() || job.rows() == 1 || !job.targets.is_selection() ||
      job.cache != nullptr) {
    return 1;
  }
  // Sample the first two chunks. The selection often starts partway through the first, but seldom
  // ends within the second.
  size_t run = 0;
  bool mostly_selected = false;
  for (const size_t row : {0, 1}) {
    Placement sample;
    job.targets.place(job.row(row).chunk, 0, job.out, sample);
    if (sample.runs() == 1 || sample.has_hops()) return 1;
    run = std::max(run, sample.run_size());
    mostly_selected |= sample.runs() * sample.run_size() >= job.chunk_size() / 4;
  }
  if (!mostly_selected || 2 * run >= kLongRow) return 1;
  // Wider strips write longer contiguous runs, but leave fewer tasks to share among threads.
  // Threads beyond those that saturate memory bandwidth add little, so they are not counted here.
  const size_t threads = std::min<size_t>(schedule.threads().working,
                                          kThreadsToFillMemory * decoding_cost(job.encoding.chain));
  const size_t for_balance = threads == 1 ? job.rows() : job.rows() / (kTasksToBalance * threads);
  return std::clamp<size_t>(std::min(divide_up(kLongRow, run), for_balance), 1, kMostLanes);
}

// Returns the first table row of each strip, followed by the total number of rows. Each line of
// neighbouring chunks is cut into strips of nearly equal length.
std::vector<size_t> strips_of(const Job& job, size_t lanes) {
  const auto follows_neighbour = [&](size_t row) {
    const Position before = job.targets.chunks()[job.row(row - 1).chunk];
    const Position here = job.targets.chunks()[job.row(row).chunk];
    return std::inner_product(here.begin(), here.end(), before.begin(), 0, std::plus(),
                              std::not_equal_to()) == 1;
  };
  std::vector<size_t> starts;
  for (size_t begin = 0, end = 1; begin < job.rows(); begin = end++) {
    while (end < job.rows() && follows_neighbour(end)) ++end;
    const size_t count = divide_up(end - begin, lanes);
    for (size_t i = 0; i < count; ++i) starts.push_back(begin + i * (end - begin) / count);
  }
  starts.push_back(job.rows());
  return starts;
}

std::vector<int64_t> run_once(const Job& job) {
  if (job.rows() == 0 || job.out_size() == 0) return {};
  if (job.consumer != nullptr) job.consumer->start_job();
  const Schedule schedule(job);
  if (const size_t lanes = lanes_of_strip(job, schedule); lanes > 1) {
    const std::vector<size_t> starts = strips_of(job, lanes);
    return schedule.each(starts.size() - 1, schedule.threads(), 1, [&](Worker& worker, size_t i) {
      worker.decode_strips({starts[i], starts[i + 1]});
    });
  }
  const size_t portions = schedule.portions();
  return schedule.each(
      job.rows() * portions, schedule.threads(), portions, [&](Worker& worker, size_t i) {
        worker.decode_portion(i / portions, {0, job.chunk_size()}, {i % portions, portions});
      });
}

}  // namespace

size_t Job::out_size() const {
  return std::accumulate(targets.shape().begin(), targets.shape().end(), out.element_size,
                         saturating_product);
}

std::vector<int64_t> run(const Job& job) {
  const auto note_use_of_cache = [&] {
    for (Cache* cache : {job.table.shard_indexes, job.cache}) {
      if (cache != nullptr && cache->is_default()) kept::note_use(*cache);
    }
  };
  try {
    std::vector<int64_t> unavailable = restarting_if_stale(job, run_once);
    note_use_of_cache();
    return unavailable;
  } catch (...) {
    note_use_of_cache();
    throw;
  }
}

void run_together(std::span<const Job> jobs, const Runtime& runtime,
                  const std::function<void(size_t nth, const Job&)>& run_one) {
  const auto run_with = [&](size_t nth, const Runtime& its_runtime) {
    Job job = jobs[nth];
    job.runtime = its_runtime;
    try {
      run_one(nth, job);
    } catch (Failure& failure) {
      failure.job = nth;
      throw;
    }
  };
  std::vector<size_t> small;
  size_t work = 0;
  size_t held = 0;
  for (size_t nth = 0; nth < jobs.size(); ++nth) {
    const Job& job = jobs[nth];
    if (job.rows() == 0) continue;
    const Schedule schedule(job);
    const size_t threads = runtime.most_working();
    if (jobs.size() == 1 ||
        (jobs.size() < kTasksToBalance * threads && schedule.threads().working == threads &&
         job.rows() * schedule.portions() >= kTasksToBalance * threads)) {
      run_with(nth, runtime);
      continue;
    }
    small.push_back(nth);
    work = std::min(work + std::min(schedule.work(), SIZE_MAX / 4) + kCostOfChunk, SIZE_MAX / 4);
    held = std::max(held, job.encoding.chunk_size());
  }
  if (small.empty()) return;
  // If there are too few jobs to keep all threads busy, each job may use several threads.
  const bool are_few = small.size() < kTasksToBalance * runtime.most_working();
  const auto run_some = [&](Tasks& tasks) {
    Runtime its_runtime = runtime.within_tasks(small.size());
    if (!are_few) its_runtime.threads = 1;
    its_runtime.poll = [&] { tasks.checkpoint(); };
    while (const auto task = tasks.take()) run_with(small[*task], its_runtime);
  };
  share(small.size(), threads_for(work, runtime, {held, true, 1}), std::cref(run_some),
        runtime.poll);
}

}  // namespace fastchunk
