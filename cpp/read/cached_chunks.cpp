#include "read/cached_chunks.hpp"

#include <numeric>
#include <utility>

#include "base/tuning.hpp"
#include "codecs/element_reader.hpp"

namespace fastchunk {
namespace {

// A read whose chunks total at most this size is small. Copying it through a chunk cache costs
// little, because the data stays in the CPU's cache.
constexpr size_t kSmallRead = 8 * kMiB;
// A job that uses a cache cannot decode chunks as strips. That loss is worthwhile if at least one
// in this many chunks is already cached.
constexpr size_t kChunksPerHit = 4;

size_t selected_bytes(const Encoding& encoding, const Targets& targets) {
  return std::accumulate(targets.shape().begin(), targets.shape().end(), encoding.element_size,
                         saturating_product);
}

}  // namespace

std::string_view key_of(Position chunk) {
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

bool is_of_use(Cache& cache, const Encoding& encoding, const Targets& targets) {
  const size_t chunks = targets.chunks().size();
  const size_t selected = selected_bytes(encoding, targets);
  if (admits(cache, encoding, chunks, selected)) return true;
  // Even a read that is not admitted may find many chunks cached. For example, a loop's read that
  // crosses into the next chunks may not fit in the cache, although half of it is there already.
  const size_t enough = divide_up(chunks, kChunksPerHit);
  if (enough > cache.room_for(encoding.chunk_size())) return false;
  if (selected > saturating_product(encoding.chunk_size(), chunks) / 2) return false;
  const auto seen = cache.survey(chunks, [&](size_t nth) { return key_of(targets.chunks()[nth]); });
  return std::cmp_greater_equal(std::ranges::count(seen, true, &Cache::Sighting::is_held), enough);
}

CachedChunks::CachedChunks(const Job& job) : job_(job) {
  if (job.cache == nullptr) return;
  // Fill the cache if a selection has moved to other chunks, because a loop will want those next.
  // Other reads must be admitted: a repeated read that does not fit would evict each chunk just
  // before needing it again.
  const bool has_moved_on = job.targets.is_selection() && !job.cache->trail.repeats();
  may_fill_ = has_moved_on || admits(*job.cache, job.encoding, job.targets.chunks().size(),
                                     selected_bytes(job.encoding, job.targets));
  sightings_ = job.cache->survey(job.rows(), [this](size_t row) { return key_at(row); });
}

std::string_view CachedChunks::key_at(size_t row) const {
  return key_of(job_.targets.chunks()[job_.row(row).chunk]);
}

size_t CachedChunks::count() const {
  return std::ranges::count(sightings_, true, &Cache::Sighting::is_held);
}

Cache::Data CachedChunks::if_unchanged(size_t row) const {
  if (!job_.encoding.shards.empty() || job_.table.folder == nullptr || sightings_.empty() ||
      !sightings_[row].is_held) {
    return nullptr;
  }
  const auto version =
      settled_version_at(job_.table.path_of(job_.targets, job_.row(row).blob).c_str());
  return version ? sightings_[row].of_version(*version).value_or(nullptr) : nullptr;
}

std::optional<Cache::Data> CachedChunks::get(size_t row, bool is_scattered,
                                             const OpenBlobs::Opened& opened, Arena& arena) const {
  const Encoding& encoding = job_.encoding;
  const auto& input = opened.input;
  Cache* cache = job_.cache;
  if (cache == nullptr || !opened.version || !cache->has_room_for(encoding.chunk_size())) {
    return std::nullopt;
  }
  if (auto seen = sightings_[row].of_version(*opened.version)) return seen;
  // Uncompressed chunks in files are normally left to the page cache. But HDF5 caches them too, so
  // a default cache, which replaces HDF5's, keeps them for scattered or repeated reads. That saves
  // many system calls.
  const bool is_left_to_system = input && !input->in_memory() && is_uncompressed(encoding.chain) &&
                                 encoding.filters.empty() &&
                                 !(cache->is_default() && (is_scattered || cache->trail.repeats()));
  if (!may_fill_ || is_left_to_system || !opened.is_available) {
    // Look the entry up again, because another thread may have been filling it when the job
    // started.
    return sightings_[row].is_held ? cache->find(key_at(row), *opened.version) : std::nullopt;
  }
  const size_t size = input ? encoding.chunk_size() : 0;
  return cache->get(key_at(row), *opened.version, size, [&](uint8_t* to) {
    ElementReader(encoding.chain, job_.row(row).skipped, encoding.filters,
                  input.value_or(Input({})), {size}, to, arena, *job_.runtime.kernels)
        .read_all();
  });
}

}  // namespace fastchunk
