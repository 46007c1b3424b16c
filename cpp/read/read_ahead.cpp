#include "read/read_ahead.hpp"

#include <array>

#include "base/tuning.hpp"
#include "read/cached_chunks.hpp"

namespace fastchunk {
namespace {

// Reading ahead starts after this many sequential steps, which random reads seldom take.
constexpr int64_t kLeastSteps = 2;
// A batch aims to give each thread this many times the least worthwhile work, so that little of the
// time goes to waking threads and waiting for them.
constexpr size_t kSharesPerThread = 4;

}  // namespace

std::optional<Selection> plan_read_ahead(Cache& cache, const Encoding& encoding,
                                         const Selection& selection, std::span<const int64_t> shape,
                                         const Runtime& runtime) {
  const std::vector<int64_t>& lengths = encoding.grid.chunk_shape;
  const size_t rank = lengths.size();
  std::array<int64_t, kMostAxes> first;
  std::array<int64_t, kMostAxes> last;
  size_t chunks = 1;
  size_t selected = encoding.element_size;
  bool skips_chunks = false;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Picks& picks = selection.axes[axis].picks;
    if (picks.count == 0) return std::nullopt;
    first[axis] = picks.indices[0] / lengths[axis];
    last[axis] = picks.indices[picks.count - 1] / lengths[axis];
    chunks = saturating_product(chunks, last[axis] - first[axis] + 1);
    selected = saturating_product(selected, picks.count);
    skips_chunks |= picks.indices.listed != nullptr || picks.indices.step > lengths[axis];
  }
  const auto [axis, steps] = cache.trail.note({first.data(), rank}, {last.data(), rank});
  if (steps < kLeastSteps || skips_chunks || is_uncompressed(encoding.chain) ||
      !admits(cache, encoding, chunks, selected) || cache.holds(key_of({last.data(), rank}))) {
    return std::nullopt;
  }

  const size_t threads = runtime.most_working();
  const size_t size = encoding.chunk_size();
  const size_t work = saturating_product(size + kCostOfChunk, decoding_cost(encoding.chain));
  const size_t wanted = threads * kSharesPerThread * divide_up(tuning().per_thread, work);
  const size_t in_layer = chunks / (last[axis] - first[axis] + 1);
  const size_t room = cache.room_for(size) - std::min(cache.room_for(size), chunks);
  // Read ahead by no more layers of chunks than the loop has already stepped through, so that a
  // loop that stops early wastes little time. Enough layers to give every thread a chunk are always
  // allowed.
  const size_t round = divide_up(threads, in_layer);
  const size_t earned = std::max<size_t>(steps, round - 1);
  const auto left = static_cast<size_t>((shape[axis] - 1) / lengths[axis] - last[axis]);
  size_t layers = std::min({(wanted - 1) / in_layer, room / in_layer, earned, left});
  // Round the batch, including the current layer, down to whole rounds of the threads. Otherwise
  // some threads would be idle during the last round.
  if (layers >= round) layers = round_down(layers + 1, round) - 1;
  if (threads == 1 || layers == 0) return std::nullopt;

  last[axis] += static_cast<int64_t>(layers);
  cache.trail.note_read_ahead(last[axis]);
  Selection ahead;
  for (size_t i = 0; i < rank; ++i) {
    const Sequence corners{first[i] * lengths[i], lengths[i]};
    ahead.axes.push_back({{.indices = corners, .count = last[i] - first[i] + 1}});
  }
  return ahead;
}

}  // namespace fastchunk
