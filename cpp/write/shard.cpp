#include "write/shard.hpp"

#include <numeric>

namespace fastchunk {
namespace {

// True if a comes before b along the Z-order curve, which keeps neighbours close in the shard.
bool is_earlier(Position a, Position b) {
  size_t deciding = 0;
  for (size_t axis = 1; axis < a.size(); ++axis) {
    const auto width = [&](size_t i) { return std::bit_width(static_cast<uint64_t>(a[i] ^ b[i])); };
    if (width(axis) >= width(deciding)) deciding = axis;
  }
  return !a.empty() && a[deciding] < b[deciding];
}

// Returns the entries of a shard, in the order in which their chunks are stored.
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

OldShard::OldShard(const WriteJob& job, const OldBlob& blob, Arena& arena)
    : job_(job), blob_(blob) {
  const auto input = blob_.input(arena);
  if (!input) return;
  const Sharding& sharding = job.encoding.shards[0];
  const Input stored_index = sharding.find_index(*input);
  size_ = input->size();
  index_.resize(sharding.index_size());
  sharding.decode_index(stored_index, index_.data(), arena, *job.runtime.kernels);
}

std::optional<Range> OldShard::find(size_t entry) const {
  if (index_.empty()) return std::nullopt;
  return job_.encoding.shards[0].look_up(index_.data(), entry, size_);
}

std::optional<Input> OldShard::chunk(size_t chunk, Arena& arena) const {
  const auto range = find(entry_of(job_, chunk));
  const auto input = blob_.input(arena);
  if (!range || !input) return std::nullopt;
  return input->part(range->begin, range->size());
}

Segment OldShard::segment(Range range) const {
  if (blob_.memory) return {blob_.memory->subspan(range.begin, range.size())};
  return {{}, blob_.file.get(), range};
}

void NewShard::start(std::span<const size_t> numbers, std::span<Chunk> chunks) {
  numbers_ = numbers;
  chunks_ = chunks;
}

void NewShard::set(size_t nth, std::optional<Bytes> stored) {
  const Bytes bytes = stored.value_or(Bytes());
  chunks_[nth].stored.assign(bytes.begin(), bytes.end());
}

void NewShard::merge(size_t nth, const OldShard& old, ChunkEncoder& encoder) {
  auto input = old.chunk(numbers_[nth], encoder.arena());
  // The chunk is loaded, so that the digest is that of the very bytes that are decoded.
  const Digest digest = input ? digest_of(input->load()) : Digest{};
  if (chunks_[nth].merged_with == digest) return;
  set(nth, encoder.encode(numbers_[nth], input));
  chunks_[nth].merged_with = digest;
}

void NewShard::release() {
  for (Chunk& chunk : chunks_) chunk = {};
}

const OldShard& NewShard::open_base(const WriteJob& job, Sink& sink, size_t blob, Arena& arena) {
  if (has_base_) return base_->shard;
  const std::scoped_lock lock(opening_base_);
  if (!base_) {
    base_ = std::make_unique<Base>(job, sink.open(blob), arena);
    has_base_ = true;
  }
  return base_->shard;
}

std::vector<Segment> NewShard::assemble(const WriteJob& job, const OldShard& old,
                                        Arena& arena) const {
  const Sharding& sharding = job.encoding.shards[0];
  const std::vector<size_t> entries = entries_in_order(sharding, job.encoding.grid);
  std::vector<const std::vector<uint8_t>*> new_bytes(2 * entries.size());  // by word of the index
  for (size_t nth = 0; nth < chunks_.size(); ++nth) {
    new_bytes[entry_of(job, numbers_[nth])] = &chunks_[nth].stored;
  }
  uint8_t* index = arena.take(sharding.index_size());
  std::memset(index, 0xFF, sharding.index_size());
  size_t offset = sharding.at_start ? sharding.stored_index_size() : 0;
  std::vector<Segment> segments;
  for (const size_t entry : entries) {
    Segment segment;
    if (const auto* bytes = new_bytes[entry]) {
      if (bytes->empty()) continue;
      segment = {*bytes};
    } else if (const auto range = old.find(entry)) {
      segment = old.segment(*range);
    } else {
      continue;
    }
    sharding.enter(index, entry, {offset, offset + segment.size()});
    offset += segment.size();
    // Chunks that are neighbours in the old file are copied together.
    if (segment.file != nullptr && !segments.empty() && segments.back().file == segment.file &&
        segments.back().in_file.end == segment.in_file.begin) {
      segments.back().in_file.end = segment.in_file.end;
    } else {
      segments.push_back(segment);
    }
  }
  if (segments.empty()) return segments;
  MemorySupply supply(index);
  const Bytes stored_index =
      encode_chain(sharding.chain, supply, sharding.index_size(), arena, *job.runtime.kernels);
  segments.insert(sharding.at_start ? segments.begin() : segments.end(), Segment{stored_index});
  return segments;
}

}  // namespace fastchunk
