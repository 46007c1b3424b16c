#include "write/job.hpp"

#include <numeric>

#include "base/tuning.hpp"
#include "write/chunk_encoder.hpp"
#include "write/shard.hpp"

namespace fastchunk {
namespace {

// Decoding is about this many times as fast as encoding.
constexpr size_t kDecodesPerEncode = 4;

// Returns how many of a blob's chunks lie within the array.
size_t chunks_within(const WriteJob& job, Position blob) {
  const Grid& grid = job.encoding.grid;
  size_t count = 1;
  for (size_t axis = 0; axis < grid.chunks_per_blob.size(); ++axis) {
    const size_t most = grid.chunks_per_blob[axis];
    count *= std::min<size_t>(
        most, divide_up(job.shape[axis], grid.chunk_shape[axis]) - blob[axis] * most);
  }
  return count;
}

size_t cost_of_chunk(const WriteJob& job) {
  return saturating_product(job.encoding.chunk_size() + kCostOfChunk,
                            kDecodesPerEncode * decoding_cost(job.encoding.chain));
}

// Returns the threads that encode each chunk. There are several only if the chunks are large, and
// too few to keep all threads busy.
Threads threads_for_each_chunk(const WriteJob& job, size_t chunks, const Runtime& runtime) {
  // Count only an eighth of the cost, because dividing a chunk has overheads: each thread sets up
  // its own buffers, and the blocks are copied once more.
  const size_t worth = cost_of_chunk(job) / 8;
  if (worth / 2 < tuning().per_thread || chunks == 0 ||
      chunks >= 2 * size_t{runtime.most_working()})
    return {};
  return threads_for(worth, runtime.within_tasks(chunks));
}

Needs needs_of(const WriteJob& job, size_t most_chunks_in_blob, const Sink& sink) {
  const auto& shards = job.encoding.shards;
  // A thread holds one shard's new chunks, its old and new indexes, and the order of its entries.
  const size_t for_shard = shards.empty() ? 0 : kCopyBufferSize + 6 * shards[0].index_size();
  const size_t for_chunks = saturating_product(most_chunks_in_blob, 3 * job.encoding.chunk_size());
  // A thread has the locked folder, the old file and the new one open at once. With shards, it may
  // also keep two base versions open (see `NewShard::open_base`).
  const unsigned descriptors = shards.empty() ? 3 : 5;
  return {std::min(for_chunks, SIZE_MAX - for_shard) + for_shard, sink.uses_files(),
          sink.uses_files() ? descriptors : 0};
}

// Stores the segments that `merge` makes of a blob's old contents. The lock excludes this machine's
// other writers. If any other writer has changed the blob meanwhile, the merge is done again.
template <class Merge>
void update(Sink& sink, size_t blob, Tasks& tasks, const Merge& merge) {
  constexpr unsigned kMostAttempts = 1000;
  for (unsigned attempts = 1;; ++attempts) {
    {
      const auto lock = sink.lock(blob, tasks);
      OldBlob old;
      try {
        old = sink.open(blob);
        const bool takes_turns = lock && !lock->excludes_all_writers();
        if (sink.store(blob, merge(old), {old.version(), takes_turns, old.file.get()})) return;
      } catch (const Failure& failure) {
        if (failure.error_number != ESTALE && !(old.file && old.file->has_changed())) throw;
      }
    }
    if (attempts == kMostAttempts) {
      throw Failure(Failure::Kind::refused, "other writers keep replacing it", EBUSY);
    }
    tasks.checkpoint();
    pause_after(attempts);
  }
}

// Even a blob that is written whole is locked, or another writer's merge could undo the write.
void overwrite(Sink& sink, size_t blob, Tasks& tasks, std::span<const Segment> segments) {
  if (segments.empty() && sink.lacks(blob)) return;  // The lock would make its folder.
  const auto lock = sink.lock(blob, tasks);
  sink.store(blob, segments, {.takes_turns = lock && !lock->excludes_all_writers()});
}

}  // namespace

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
  for (size_t chunk = chunks_.size(); chunk-- > 0;) {
    chunks_[--starts_[targets.blob_of(chunk)]] = chunk;
  }
  for (size_t blob = 0; blob < covered.size(); ++blob) {
    needs_old_.push_back(covered[blob] != chunks_within(job, targets.blobs()[blob]));
  }
}

void WritePlan::write_chunk(size_t blob, Sink& sink, ChunkEncoder& encoder, Tasks& tasks) const {
  Segment segment;
  const auto merge = [&](const OldBlob& old) {
    encoder.arena().reset();
    const auto stored = encoder.encode(chunks_of(blob)[0], old.input(encoder.arena()), old.skipped);
    segment = {stored.value_or(Bytes())};
    return std::span<const Segment>(&segment, stored ? 1 : 0);
  };
  needs_old(blob) ? update(sink, blob, tasks, merge) : overwrite(sink, blob, tasks, merge({}));
}

// Encodes an inner chunk before the shard is locked. All threads can then share the work, and a
// signal handler that runs between two chunks can write to the same shard.
void WritePlan::encode_ahead(size_t blob, size_t nth, NewShard& shard, Sink& sink,
                             ChunkEncoder& encoder) const {
  const size_t chunk = chunks_of(blob)[nth];
  if (is_covered_[chunk]) return shard.set(nth, encoder.encode(chunk, std::nullopt));
  try {
    shard.merge(nth, shard.open_base(job_, sink, blob, encoder.arena()), encoder);
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
    // Leave the chunk for `write_shard`, because another writer may be partway through overwriting
    // the file. If the file is really corrupt, the error recurs there under the lock.
  }
}

// Merges the new chunks with the shard's current contents, and stores it. A partly covered chunk is
// encoded here if it was not encoded ahead, or if another writer has changed it since.
void WritePlan::write_shard(size_t blob, NewShard& shard, Sink& sink, ChunkEncoder& encoder,
                            Tasks& tasks) const {
  Arena& arena = encoder.arena();
  const auto merge = [&](const OldBlob& old) {
    const OldShard current(job_, old, arena);
    for (size_t nth = 0; nth < chunks_of(blob).size(); ++nth) {
      arena.reset();
      if (!is_covered_[chunks_of(blob)[nth]]) shard.merge(nth, current, encoder);
    }
    return shard.assemble(job_, current, arena);
  };
  shard.close_base();
  needs_old(blob) ? update(sink, blob, tasks, merge) : overwrite(sink, blob, tasks, merge({}));
  shard.release();
}

// Each chunk is a task. The thread that finishes a shard's last task stores the shard.
void WritePlan::run(std::span<const size_t> blobs, Sink& sink, const Runtime& runtime) const {
  std::vector<size_t> firsts{0};  // each blob's first task
  size_t most_chunks = 0;
  for (const size_t blob : blobs) {
    firsts.push_back(firsts.back() + chunks_of(blob).size());
    most_chunks = std::max(most_chunks, chunks_of(blob).size());
  }
  const bool is_sharded = !job_.encoding.shards.empty();
  std::vector<NewShard> shards(is_sharded ? blobs.size() : 0);
  std::vector<NewShard::Chunk> inner_chunks(is_sharded ? firsts.back() : 0);
  for (size_t nth = 0; nth < shards.size(); ++nth) {
    const auto chunks = chunks_of(blobs[nth]);
    shards[nth].start(chunks, std::span(inner_chunks).subspan(firsts[nth], chunks.size()));
  }
  const Threads for_each_chunk = threads_for_each_chunk(job_, firsts.back(), runtime);

  const auto work = [&](Tasks& tasks) {
    ChunkEncoder encoder(job_, for_each_chunk);
    while (const auto task = tasks.take()) {
      const size_t nth = std::ranges::upper_bound(firsts, *task) - firsts.begin() - 1;
      const auto chunks = chunks_of(blobs[nth]);
      const size_t chunk = chunks[*task - firsts[nth]];
      encoder.arena().reset();
      try {
        if (!is_sharded) {
          write_chunk(blobs[nth], sink, encoder, tasks);
          continue;
        }
        // A shard's only chunk is merged under the lock, which saves opening the shard twice.
        if (is_covered_[chunk] || chunks.size() > 1) {
          encode_ahead(blobs[nth], *task - firsts[nth], shards[nth], sink, encoder);
        }
        if (++shards[nth].tasks_done == chunks.size()) {
          write_shard(blobs[nth], shards[nth], sink, encoder, tasks);
        }
      } catch (Failure& failure) {
        failure.chunk = chunk;
        failure.blob = blobs[nth];
        throw;
      }
    }
  };

  const size_t cost = saturating_product(firsts.back(), cost_of_chunk(job_));
  share(firsts.back(), threads_for(cost, runtime, needs_of(job_, most_chunks, sink)),
        std::cref(work), runtime.poll);
}

}  // namespace fastchunk
