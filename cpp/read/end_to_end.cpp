// Decodes several blobs and concatenates the results. Each blob's position in the output depends on
// the decoded sizes of those before it.
#include "read/schedule.hpp"
#include "read/stale_files.hpp"

namespace fastchunk {
namespace {

[[noreturn]] void refuse_total(const Job& job, size_t blob, size_t found) {
  Failure failure(Failure::Kind::damaged,
                  concatenate("the chunks up to this one decode to ", found, " bytes, expected ",
                              job.chunk_size(), " from all ", job.rows()));
  failure.blob = blob;
  throw std::move(failure);
}

// Returns where each blob's decoded bytes start, followed by their total. Returns nothing unless
// every blob states its size.
std::optional<std::vector<size_t>> stated_starts(const Job& job, const Schedule& schedule) {
  const size_t total = job.chunk_size();
  if (job.rows() == 1) return std::vector<size_t>{0, total};
  std::vector<std::optional<size_t>> sizes(job.rows());
  Threads threads = schedule.threads();
  threads.working =
      std::min<size_t>(threads.working, 1 + job.rows() * kCostOfChunk / tuning().per_thread);
  schedule.each(job.rows(), threads, 1,
                [&](Worker& worker, size_t row) { sizes[row] = worker.stated_size_of(row); });
  if (std::ranges::any_of(sizes, std::logical_not())) return std::nullopt;
  std::vector<size_t> starts{0};
  for (const auto& size : sizes) {
    starts.push_back(starts.back() + std::min(size.value_or(0), SIZE_MAX - starts.back()));
    if (starts.back() > total) refuse_total(job, starts.size() - 2, starts.back());
  }
  if (starts.back() != total) refuse_total(job, job.rows() - 1, starts.back());
  return starts;
}

void decode_in_turn(const Job& job, const Schedule& schedule) {
  size_t end = 0;
  schedule.each(1, {}, 1, [&](Worker& worker, size_t /*task*/) {
    for (size_t row = 0; row < job.rows(); ++row) {
      end += worker.decode_unsized(row, {end, job.chunk_size()});
    }
  });
  if (end != job.chunk_size()) refuse_total(job, job.rows() - 1, end);
}

void convert_in_place(const Job& job, const Conversion& conversion) {
  const size_t element = job.out.element_size;
  std::vector<uint8_t> stage(round_up(kLargestPiece, element));
  Converter converter(conversion, *job.runtime.kernels);
  const auto convert = [&](uint8_t* run, size_t size) {
    for (size_t done = 0; done < size; done += stage.size()) {
      const size_t count = std::min(stage.size(), size - done);
      std::copy_n(run + done, count, stage.data());
      converter.convert(stage.data(), count / element, run + done);
    }
  };
  Placement placement;
  job.targets.place(0, 0, job.out, placement);
  placement.each_run(placement.selected(), [&](const Placement::Runs& runs) {
    for (int64_t i = 0; i < runs.count; ++i) convert(runs.to + i * runs.to_stride, runs.size);
  });
}

void run_once(Job job) {
  std::vector<Extent> extents;
  extents.reserve(job.table.blobs.size());
  for (int64_t blob = 0; blob < std::ssize(job.table.blobs); ++blob) extents.push_back({0, blob});
  if (extents.empty()) return;
  job.table.extents = extents;
  const Schedule schedule(job, job.chunk_size());
  const auto starts = stated_starts(job, schedule);

  // If an element may span two blobs, convert after decoding, when both of its halves are in place.
  Conversion afterwards;
  const auto cuts_element = [&](size_t start) { return start % job.out.element_size != 0; };
  if (!job.conversion.empty() && (!starts || std::ranges::any_of(*starts, cuts_element))) {
    afterwards.swap(job.conversion);
  }
  if (starts) {
    const size_t portions = schedule.portions();
    schedule.each(job.rows() * portions, schedule.threads(), portions,
                  [&](Worker& worker, size_t i) {
                    const size_t row = i / portions;
                    worker.decode_portion(row, {(*starts)[row], (*starts)[row + 1]},
                                          {i % portions, portions});
                  });
  } else {
    decode_in_turn(job, schedule);
  }
  if (!afterwards.empty()) convert_in_place(job, afterwards);
}

}  // namespace

void run_end_to_end(const Job& job) { restarting_if_stale(job, run_once); }

}  // namespace fastchunk
