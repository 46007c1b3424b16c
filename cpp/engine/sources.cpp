#include "engine/sources.hpp"

namespace fastchunk {
namespace {

Range resolve(const Extent& extent, size_t blob_size) {
  const auto available = static_cast<int64_t>(blob_size);
  const int64_t begin = extent.offset < 0 ? available + extent.offset : extent.offset;
  const int64_t size = extent.size == Extent::kToTheEnd ? available - begin : extent.size;
  if (begin < 0 || size < 0 || size > available - begin) {
    damaged("truncated: found ", blob_size, " stored bytes, expected ", size, " at offset ",
            extent.offset);
  }
  return {size_t(begin), size_t(begin + size)};
}

}  // namespace

std::optional<Source> Sources::open(const Extent& extent) {
  if (extent.blob == Extent::kAbsent) return std::nullopt;
  const Blob& blob = job_.blobs[extent.blob];
  if (blob.kind == Blob::Kind::absent) return std::nullopt;
  if (blob.kind == Blob::Kind::memory) {
    const Range range = resolve(extent, blob.memory.size());
    return Source(blob.memory.subspan(range.begin, range.size()));
  }

  if (!file_ || blob_of_file_ != extent.blob) {
    blob.kind == Blob::Kind::path ? file_.emplace(blob.path) : file_.emplace(blob.descriptor);
    blob_of_file_ = extent.blob;
  }
  if (file_->exists()) return Source(*file_, resolve(extent, file_->size()), arena_);
  if (job_.missing.empty()) file_->report_absence();
  __atomic_store_n(&job_.missing[extent.blob], 1, __ATOMIC_RELAXED);  // threads may share a blob
  return std::nullopt;
}

}  // namespace fastchunk
