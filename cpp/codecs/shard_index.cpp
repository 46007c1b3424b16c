#include "codecs/shard_index.hpp"

#include "codecs/element_reader.hpp"

namespace fastchunk {

size_t Sharding::index_size() const {
  size_t size = kEntrySize;
  for (const Axis& axis : axes) size = saturating_product(size, axis.entries);
  return std::min<size_t>(size, INT64_MAX);
}

size_t Sharding::stored_index_size() const {
  size_t size = index_size();
  for (const Step& step : chain) size += step.format->overhead.value_or(0);
  return size;
}

size_t Sharding::entry_of(std::span<const int64_t> position) const {
  size_t word = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    word += size_t(position[i] / axes[i].chunks_per_entry % axes[i].entries) * axes[i].stride;
  }
  return word;
}

Input Sharding::find_index(const Input& shard) const {
  const size_t size = stored_index_size();
  if (size > shard.size()) damaged("a shard has ", shard.size(), " bytes, its index ", size);
  return shard.part(at_start ? 0 : shard.size() - size, size);
}

void Sharding::decode_index(const Input& stored, uint8_t* index, Arena& arena,
                            const Kernels& kernels) const {
  ElementReader(chain, 0, {}, stored, {index_size()}, index, arena, kernels).read_all();
}

std::optional<Range> Sharding::look_up(const uint8_t* index, size_t entry,
                                       size_t shard_size) const {
  const auto word = [&](size_t nth) {
    const auto value = little_endian<uint64_t>(index + 8 * nth);
    return big_endian ? __builtin_bswap64(value) : value;
  };
  const uint64_t offset = word(entry);
  const uint64_t size = word(entry + size_stride);
  if (offset == UINT64_MAX && size == UINT64_MAX) return std::nullopt;
  if (offset > shard_size || size > shard_size - offset) {
    damaged("the shard index puts ", size, " bytes at offset ", offset,
            ", which is outside the shard");
  }
  return Range{offset, offset + size};
}

void Sharding::enter(uint8_t* index, size_t entry, Range stored) const {
  const auto put = big_endian ? put_big_endian<uint64_t> : put_little_endian<uint64_t>;
  put(index + 8 * entry, stored.begin);
  put(index + 8 * (entry + size_stride), stored.size());
}

}  // namespace fastchunk
