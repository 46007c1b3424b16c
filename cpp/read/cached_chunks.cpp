#include "read/cached_chunks.hpp"

#include "codecs/element_reader.hpp"

namespace fastchunk {
namespace {

std::string key_of(const Job& job, size_t row) {
  const Position chunk = job.targets.chunks()[job.row(row).chunk];
  return {reinterpret_cast<const char*>(chunk.data()), chunk.size_bytes()};
}

}  // namespace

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

std::optional<Cache::Data> through_cache(const Job& job, size_t row,
                                         const OpenBlobs::Opened& opened, Arena& arena) {
  const Encoding& encoding = job.encoding;
  const auto& input = opened.input;
  if (job.cache == nullptr || !opened.version || !job.cache->has_room_for(encoding.chunk_size())) {
    return std::nullopt;
  }
  // The system already caches a file, and of an uncompressed one little need be read.
  if (input && !input->in_memory() && is_uncompressed(encoding.chain) && encoding.filters.empty()) {
    return std::nullopt;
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
