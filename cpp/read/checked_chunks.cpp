#include "read/checked_chunks.hpp"

#include "base/system.hpp"
#include "base/tuning.hpp"

namespace fastchunk {
namespace {

// A chunk is divided only if it has enough work for this many threads. A smaller one is decoded
// faster by the thread that verified it, because it is already in that core's cache.
constexpr size_t kLeastShares = 8;

Bytes loaded(Input stored, Arena& arena, const Runtime& runtime) {
  if (stored.in_memory()) return stored.load();
  const size_t size = stored.size();
  const size_t piece = tuning().per_thread;
  uint8_t* memory = arena.take(size);
  system::prefer_huge_pages(memory, size);
  share_each(divide_up(size, piece), threads_for(size, runtime), [&](size_t nth) {
    Input(stored).copy(nth * piece, std::min(piece, size - nth * piece), memory + nth * piece);
  });
  return {memory, size};
}

}  // namespace

bool is_worth_checking_first(const Job& job, size_t threads) {
  const Chain chain = job.encoding.chain;
  const auto is_checksum = [](const Step& step) {
    return step.format != nullptr && step.format->overhead.value_or(0) != 0;
  };
  return job.cache == nullptr && job.rows() < 2 * threads && chain.size() > 1 &&
         job.encoding.chunk_size() / kLeastShares >= tuning().per_thread &&
         may_be_divisible(chain.first(1)) && std::ranges::all_of(chain.subspan(1), is_checksum);
}

void check_then_divide(const Job& job, size_t row, Input stored, Arena& arena, Tasks& tasks) {
  const Extent extent = job.row(row);
  const Chain chain = job.encoding.chain;
  Runtime runtime = job.runtime.within_tasks(job.rows());
  ChunkReader checksums(chain.subspan(1), extent.skipped >> 1,
                        Input(loaded(stored, arena, runtime)), {stored.size(), false}, nullptr,
                        arena, *runtime.kernels);
  const Blob blob{Blob::Kind::memory, checksums.read_all(arena, *runtime.kernels)};
  const Extent whole{.chunk = extent.chunk, .blob = 0, .skipped = extent.skipped & 1};

  Encoding unchecked = job.encoding;
  unchecked.chain.resize(1);
  unchecked.shards.clear();
  runtime.poll = [&] { tasks.checkpoint(); };
  run({.encoding = unchecked,
       .targets = job.targets,
       .table{.blobs{&blob, 1}, .extents = std::span(&whole, 1)},
       .conversion = job.conversion,
       .out = job.out,
       .out_is_zeroed = job.out_is_zeroed,
       .runtime = runtime});
}

}  // namespace fastchunk
