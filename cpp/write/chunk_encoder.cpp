#include "write/chunk_encoder.hpp"

#include "base/per_thread.hpp"
#include "codecs/element_reader.hpp"
#include "write/gather.hpp"

namespace fastchunk {
namespace {

// A chunk is compared with the fill value in pieces of this size. They are small, because most
// chunks differ from it in the first piece.
constexpr size_t kLookedAtOnce = 2 * kKiB;

// True if every element is a NaN. `Bits` is an unsigned integer type as wide as the float.
template <class Bits>
bool are_all_nan(Bytes elements, bool is_big_endian, Bits infinity) {
  for (size_t at = 0; at < elements.size(); at += sizeof(Bits)) {
    const Bits bits = (is_big_endian ? big_endian<Bits> : little_endian<Bits>)(&elements[at]);
    if (static_cast<Bits>(bits << 1) <= static_cast<Bits>(infinity << 1)) return false;
  }
  return true;
}

}  // namespace

// The arena is moved out of the thread's slot while it is in use, because a signal handler may
// start a job in the middle of another.
ChunkEncoder::ChunkEncoder(const WriteJob& job, Threads threads)
    : job_(job),
      threads_(threads),
      arena_(std::move(per_thread<std::unique_ptr<Arena>>())),
      fill_(round_up(kLookedAtOnce, job.encoding.element_size)) {
  if (!arena_) arena_ = std::make_unique<Arena>();
  const auto& fill = job.encoding.fill;
  for (size_t at = 0; !fill.empty() && at < fill_.size(); at += fill.size()) {
    std::ranges::copy(fill, &fill_[at]);
  }
}

ChunkEncoder::~ChunkEncoder() {
  arena_->trim();
  per_thread<std::unique_ptr<Arena>>() = std::move(arena_);
}

std::optional<Bytes> ChunkEncoder::encode(size_t chunk, const std::optional<Input>& old,
                                          uint32_t skipped) {
  const Encoding& encoding = job_.encoding;
  const Kernels& kernels = *job_.runtime.kernels;
  job_.targets.place(chunk, 0, job_.values, placement_);
  Gather gather(placement_, job_.conversion, arena(), kernels);
  std::optional<MemorySupply> merged;
  if (!job_.targets.covers(chunk, {})) {
    uint8_t* values = old_values(old, skipped);
    gather.overlay(values);
    merged.emplace(values);
  }
  Supply& supply = merged ? static_cast<Supply&>(*merged) : gather;
  if (job_.empty != WriteJob::Empty::none && is_empty(supply)) return std::nullopt;
  return encode_chain(encoding.chain, supply, encoding.chunk_size(), arena(), kernels, threads_);
}

uint8_t* ChunkEncoder::old_values(const std::optional<Input>& old, uint32_t skipped) {
  const size_t size = job_.encoding.chunk_size();
  uint8_t* values = arena().take(size);
  if (old) {
    ElementReader(job_.encoding.chain, skipped, {}, *old, {size}, values, arena(),
                  *job_.runtime.kernels)
        .read_all();
    return values;
  }
  for (size_t at = 0; at < size; at += fill_.size()) {
    std::copy_n(fill_.data(), std::min(fill_.size(), size - at), values + at);
  }
  return values;
}

bool ChunkEncoder::is_empty(Supply& supply) {
  const size_t size = job_.encoding.chunk_size();
  uint8_t* room = arena().take(fill_.size());
  for (size_t at = 0; at < size; at += fill_.size()) {
    const Range piece{at, std::min(at + fill_.size(), size)};
    if (!holds_only_fill({supply.view(piece, room), piece.size()})) return false;
  }
  return true;
}

bool ChunkEncoder::holds_only_fill(Bytes elements) const {
  if (std::memcmp(elements.data(), fill_.data(), elements.size()) == 0) return true;
  if (job_.empty == WriteJob::Empty::same_bytes) return false;
  const bool is_big = job_.empty == WriteJob::Empty::big_endian_nan;
  const size_t size = job_.encoding.element_size;
  return size == 2   ? are_all_nan<uint16_t>(elements, is_big, 0x7C00)
         : size == 4 ? are_all_nan<uint32_t>(elements, is_big, 0x7F800000)
                     : size == 8 && are_all_nan<uint64_t>(elements, is_big, 0x7FF0000000000000);
}

}  // namespace fastchunk
