#include "read/cached_chunks.hpp"

#include <numeric>

#include "base/tuning.hpp"
#include "codecs/element_reader.hpp"

namespace fastchunk {
namespace {

// Passing this much through a cache adds little to a read, because it stays in the CPU's cache.
constexpr size_t kSmallRead = 8 * kMiB;

std::string key_of(const Job& job, size_t row) {
  return fastchunk::key_of(job.targets.chunks()[job.row(row).chunk]);
}

}  // namespace

std::string key_of(Position chunk) {
  return {reinterpret_cast<const char*>(chunk.data()), chunk.size_bytes()};
}

bool admits(const Cache& cache, const Encoding& encoding, size_t chunks, size_t selected) {
  if (!cache.is_default()) return true;
  if (cache.room_for(encoding.chunk_size()) < chunks) return false;
  const size_t touched = encoding.chunk_size() * chunks;
  if (selected <= touched / 2) return true;
  // Threads that share a quickly decoded chunk are nearly as fast as a copy from the cache.
  const bool is_shared = may_be_divisible(encoding.chain) && decoding_cost(encoding.chain) == 1 &&
                         touched >= 2 * tuning().per_thread;
  return touched <= kSmallRead && (!is_shared || cache.trail.repeats());
}

bool admits(const Cache& cache, const Encoding& encoding, const Targets& targets) {
  const size_t selected = std::accumulate(targets.shape().begin(), targets.shape().end(),
                                          encoding.element_size, saturating_product);
  return admits(cache, encoding, targets.chunks().size(), selected);
}

bool is_cached(const Job& job, size_t row) {
  return job.cache != nullptr && job.cache->holds(key_of(job, row));
}

Cache::Data cached_if_unchanged(const Job& job, size_t row) {
  if (!job.encoding.shards.empty() || job.table.folder == nullptr || !is_cached(job, row)) {
    return nullptr;
  }
  const auto version = version_at(job.table.path_of(job.targets, job.row(row).blob).c_str());
  return version ? job.cache->find(key_of(job, row), *version).value_or(nullptr) : nullptr;
}

std::optional<Cache::Data> through_cache(const Job& job, size_t row, bool is_scattered,
                                         const OpenBlobs::Opened& opened, Arena& arena) {
  const Encoding& encoding = job.encoding;
  const auto& input = opened.input;
  if (job.cache == nullptr || !opened.version || !job.cache->has_room_for(encoding.chunk_size())) {
    return std::nullopt;
  }
  // The system already caches a file. But HDF5 keeps uncompressed chunks too, and so does the cache
  // that takes its place, where that saves many calls to the system.
  if (input && !input->in_memory() && is_uncompressed(encoding.chain) && encoding.filters.empty() &&
      !(job.cache->is_default() && (is_scattered || job.cache->trail.repeats()))) {
    return job.cache->find(key_of(job, row), *opened.version);
  }
  if (!opened.is_at_hand) return job.cache->find(key_of(job, row), *opened.version);
  const size_t size = input ? encoding.chunk_size() : 0;
  return job.cache->get(key_of(job, row), *opened.version, size, [&](uint8_t* to) {
    ElementReader(encoding.chain, job.row(row).skipped, encoding.filters, input.value_or(Input({})),
                  {size}, to, arena, *job.runtime.kernels)
        .read_all();
  });
}

}  // namespace fastchunk
