#include "write/shard.hpp"

#include <numeric>

#include "base/system.hpp"

namespace fastchunk {
namespace {

// Whether a comes before b along the Z-order curve, which keeps neighbours close in the shard.
bool is_earlier(Position a, Position b) {
  size_t deciding = 0;
  for (size_t axis = 1; axis < a.size(); ++axis) {
    const auto width = [&](size_t i) { return std::bit_width(static_cast<uint64_t>(a[i] ^ b[i])); };
    if (width(axis) >= width(deciding)) deciding = axis;
  }
  return !a.empty() && a[deciding] < b[deciding];
}

// The entries of a shard, in the order in which their chunks are stored.
std::vector<size_t> entries_in_order(const Sharding& sharding, const Grid& grid) {
  Positions positions(grid.rank());
  each_position(
      grid.chunks_per_blob, grid.order, [](size_t, int64_t nth) { return nth; },
      [&](Position position) { positions.push_back(position); });
  std::vector<size_t> entries(positions.size());
  std::iota(entries.begin(), entries.end(), 0);
  std::ranges::sort(entries, is_earlier, [&](size_t nth) { return positions[nth]; });
  for (size_t& entry : entries) entry = sharding.entry_of(positions[entry]);
  return entries;
}

size_t entry_of(const WriteJob& job, size_t chunk) {
  return job.encoding.shards[0].entry_of(job.targets.chunks()[chunk]);
}

}  // namespace

NewShard::State& NewShard::state() {
  if (!state_) state_ = std::make_unique<State>();
  return *state_;
}

void NewShard::add(const WriteJob& job, size_t chunk, std::optional<Bytes> stored) {
  const Bytes bytes = stored.value_or(Bytes());
  std::vector<uint8_t> kept(bytes.begin(), bytes.end());
  const std::scoped_lock lock(mutex_);
  state().chunks[entry_of(job, chunk)] = std::move(kept);
}

void NewShard::open_old(const WriteJob& job, std::optional<Input> old, Arena& arena) {
  State& shard = state();
  if (!old) return;
  const Sharding& sharding = job.encoding.shards[0];
  const Input index = sharding.find_index(*old);
  shard.old_index.resize(sharding.index_size());
  sharding.decode_index(index, shard.old_index.data(), arena, *job.runtime.kernels);
  if (old->in_memory()) {
    shard.old = old->load();
  } else {
    shard.owned = std::make_unique_for_overwrite<uint8_t[]>(old->size());
    system::prefer_huge_pages(shard.owned.get(), old->size());
    old->copy(0, old->size(), shard.owned.get());
    shard.old = {shard.owned.get(), old->size()};
  }
}

std::optional<Bytes> NewShard::old_entry(const Sharding& sharding, size_t entry) const {
  if (state_->old_index.empty()) return std::nullopt;
  const auto range = sharding.look_up(state_->old_index.data(), entry, state_->old.size());
  return range ? std::optional(state_->old.subspan(range->begin, range->size())) : std::nullopt;
}

std::optional<Input> NewShard::old_chunk(const WriteJob& job, size_t chunk) const {
  const auto bytes = old_entry(job.encoding.shards[0], entry_of(job, chunk));
  return bytes ? std::optional(Input(*bytes)) : std::nullopt;
}

std::span<const Bytes> NewShard::assemble(const WriteJob& job, Arena& arena) {
  const Sharding& sharding = job.encoding.shards[0];
  State& shard = state();
  uint8_t* index = arena.take(sharding.index_size());
  std::memset(index, 0xFF, sharding.index_size());
  size_t offset = sharding.at_start ? sharding.stored_index_size() : 0;
  for (const size_t entry : entries_in_order(sharding, job.encoding.grid)) {
    const auto found = shard.chunks.find(entry);
    const bool is_new = found != shard.chunks.end();
    const auto stored = is_new ? Bytes(found->second) : old_entry(sharding, entry);
    if (!stored || (is_new && stored->empty())) continue;
    sharding.enter(index, entry, {offset, offset + stored->size()});
    shard.parts.push_back(*stored);
    offset += stored->size();
  }
  if (shard.parts.empty()) return {};
  MemorySupply supply(index);
  shard.parts.insert(
      sharding.at_start ? shard.parts.begin() : shard.parts.end(),
      encode_chain(sharding.chain, supply, sharding.index_size(), arena, *job.runtime.kernels));
  return shard.parts;
}

}  // namespace fastchunk
