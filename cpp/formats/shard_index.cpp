#include "formats/shard_index.hpp"

#include "base/failure.hpp"

namespace fastchunk {

void apply_shard_index(std::span<const uint64_t> entries, std::span<Extent> extents) {
  for (size_t i = 0; i < extents.size(); ++i) {
    Extent& extent = extents[i];
    const uint64_t offset = entries[2 * i];
    const uint64_t size = entries[2 * i + 1];
    // A whole file's length is not known yet, and is checked when it is read.
    const uint64_t room = extent.size == Extent::kToTheEnd ? INT64_MAX / 2 : extent.size;
    if (extent.blob == Extent::kAbsent || (offset == UINT64_MAX && size == UINT64_MAX)) {
      extent.blob = Extent::kAbsent;
    } else if (offset <= room && size <= room - offset) {
      extent.offset += static_cast<int64_t>(offset);
      extent.size = static_cast<int64_t>(size);
    } else {
      Failure failure(Failure::Kind::damaged,
                      concatenate("the shard index puts ", size, " bytes at offset ", offset,
                                  ", which is outside the shard"));
      failure.chunk = i;
      throw std::move(failure);
    }
  }
}

}  // namespace fastchunk
