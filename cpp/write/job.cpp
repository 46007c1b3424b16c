#include "write/job.hpp"

#include <numeric>

#include "io/replace.hpp"
#include "write/chunk_encoder.hpp"
#include "write/shard.hpp"

namespace fastchunk {
namespace {

// Decoding is about this much faster than encoding.
constexpr size_t kDecodesPerEncode = 4;

// How many of a blob's chunks lie within the array.
size_t chunks_within(const WriteJob& job, Position blob) {
  const Grid& grid = job.encoding.grid;
  size_t count = 1;
  for (size_t axis = 0; axis < grid.chunks_per_blob.size(); ++axis) {
    const size_t most = grid.chunks_per_blob[axis];
    count *= std::min<size_t>(most, divide_up(job.shape[axis], grid.chunk_shape[axis]) - blob[axis] * most);
  }
  return count;
}

}  // namespace

void FileSink::update(size_t blob, bool needs_old, Arena& arena, const Change& change) {
  const std::string path = table_.path_of(targets_, blob);
  const auto ownership = own_path(path);
  std::optional<File> file;
  Old old;
  if (needs_old && file.emplace(path.c_str()).exists()) {
    old.input.emplace(*file, Range{0, file->size()}, arena);
  }
  const auto parts = change(old);
  parts.empty() ? remove_file(path) : replace_file(path, parts);
}

WritePlan::WritePlan(const WriteJob& job)
    : job_(job), chunks_(job.targets.chunks().size()), starts_(job.targets.blobs().size() + 1) {
  const Targets& targets = job.targets;
  std::vector<size_t> covered(targets.blobs().size());
  for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
    is_covered_.push_back(targets.covers(chunk, job.shape));
    covered[targets.blob_of(chunk)] += is_covered_.back() ? 1 : 0;
    ++starts_[targets.blob_of(chunk)];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (size_t chunk = chunks_.size(); chunk-- > 0;)
    chunks_[--starts_[targets.blob_of(chunk)]] = chunk;
  for (size_t blob = 0; blob < covered.size(); ++blob) {
    needs_old_.push_back(covered[blob] != chunks_within(job, targets.blobs()[blob]));
  }
}

// A task is a chunk. Those that the write covers are encoded by any thread. The thread that ends a
// shard's last task becomes its owner, does the chunks that need their old values, and stores it.
void WritePlan::run(std::span<const size_t> blobs, Sink& sink, const Runtime& runtime) const {
  std::vector<size_t> firsts{0};  // each blob's first task
  for (const size_t blob : blobs) firsts.push_back(firsts.back() + chunks_of(blob).size());
  const bool is_sharded = !job_.encoding.shards.empty();
  std::vector<NewShard> shards(is_sharded ? blobs.size() : 0);

  const auto write_chunk = [&](ChunkEncoder& encoder, size_t blob) {
    std::optional<Bytes> stored;
    sink.update(blob, needs_old(blob), encoder.arena(), [&](const Sink::Old& old) {
      stored = encoder.encode(chunks_of(blob)[0], old);
      return stored ? std::span(&*stored, 1) : std::span<Bytes>();
    });
  };
  const auto write_inner = [&](ChunkEncoder& encoder, size_t nth, size_t chunk) {
    const auto chunks = chunks_of(blobs[nth]);
    NewShard& shard = shards[nth];
    if (is_covered_[chunk]) shard.add(job_, chunk, encoder.encode(chunk, {}));
    if (++shard.tasks_done != chunks.size()) return;
    sink.update(blobs[nth], needs_old(blobs[nth]), encoder.arena(), [&](const Sink::Old& old) {
      shard.open_old(job_, old.input, encoder.arena());
      for (const size_t partial : chunks) {
        if (is_covered_[partial]) continue;
        encoder.arena().reset();
        shard.add(job_, partial, encoder.encode(partial, {shard.old_chunk(job_, partial)}));
      }
      return shard.assemble(job_, encoder.arena());
    });
    shard.release();
  };
  const auto work = [&](Tasks& tasks) {
    ChunkEncoder encoder(job_);
    while (const auto task = tasks.take()) {
      const size_t nth = std::ranges::upper_bound(firsts, *task) - firsts.begin() - 1;
      const size_t chunk = chunks_of(blobs[nth])[*task - firsts[nth]];
      encoder.arena().reset();
      try {
        is_sharded ? write_inner(encoder, nth, chunk) : write_chunk(encoder, blobs[nth]);
      } catch (Failure& failure) {
        failure.chunk = chunk;
        failure.blob = blobs[nth];
        throw;
      }
    }
  };

  const size_t chunk_size = job_.encoding.chunk_size();
  const size_t cost =
      saturating_product(firsts.back(), (chunk_size + kCostOfChunk) * kDecodesPerEncode);
  const size_t held =
      saturating_product(firsts.back() / std::max<size_t>(blobs.size(), 1), 3 * chunk_size);
  share(firsts.back(), threads_for(cost, runtime, held, sink.uses_files()), std::cref(work),
        runtime.poll);
}

}  // namespace fastchunk
