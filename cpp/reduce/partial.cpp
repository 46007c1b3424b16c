#include "reduce/partial.hpp"

#include <cstring>
#include <utility>

#include "codecs/block.hpp"

namespace fastchunk {
namespace {

// Joins two spreads, and moves the shift to their mean, so that later joins lose no digits.
void join_spread(const double* from, size_t from_plane, double* to, size_t to_plane) {
  struct Spread {
    double weight, shift, linear, square;
  };
  Spread light{from[0], from[from_plane], from[2 * from_plane], from[3 * from_plane]};
  Spread heavy{to[0], to[to_plane], to[2 * to_plane], to[3 * to_plane]};
  if (light.weight == 0) {  // A NaN without weight still shows in the square.
    to[3 * to_plane] += light.square;
    return;
  }
  if (light.weight > heavy.weight) std::swap(light, heavy);
  if (light.weight == 0) light.shift = heavy.shift;
  const double light_mean = light.weight == 0 ? 0 : light.linear / light.weight;
  const double heavy_mean = heavy.linear / heavy.weight;
  const double between = (light.shift - heavy.shift) + (light_mean - heavy_mean);
  const double both = heavy.weight + light.weight;
  const double share = light.weight / both;
  const double around_means = (heavy.square - heavy_mean * heavy.linear) +
                              (light.square - light_mean * light.linear) +
                              between * (heavy.weight * share) * between;
  const double new_mean = heavy_mean + between * share;
  const double new_shift = heavy.shift + new_mean;
  const double rest = new_mean - (new_shift - heavy.shift);
  to[0] = both;
  to[to_plane] = new_shift;
  to[2 * to_plane] = rest * both;
  to[3 * to_plane] = around_means + rest * rest * both;
}

}  // namespace

void join_totals(const Measure& measure, const Kernels& kernels, const uint8_t* from,
                 size_t from_plane, size_t count, uint8_t* to, size_t to_plane, ptrdiff_t stride) {
  using enum Statistic;
  Tally tally{.statistic = sum, .type = Number::f8, .from = from, .count = count, .totals = to};
  switch (measure.statistic) {
    case spread:
      for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(count); ++i) {
        join_spread(reinterpret_cast<const double*>(from) + i, from_plane,
                    reinterpret_cast<double*>(to) + i * stride, to_plane);
      }
      return;
    case bins:
    case occurrences:
      tally.count = measure.planes;  // There is one slot.
      [[fallthrough]];
    case exact_sum:
      tally.statistic = exact_sum;
      tally.type = Number::u8;
      break;
    case least:
    case greatest:
      tally.statistic = measure.statistic;
      tally.type = measure.type;
      tally.skips_nan = measure.skips_nan;
      break;
    default:
      break;
  }
  if (stride != 1 && count > 1) {
    tally.rows = std::exchange(tally.count, 1);
    tally.from_stride = 1;
    tally.totals_stride = stride;
  }
  kernels.tally(tally);
}

size_t Partial::size_for(const Reduction& reduction, size_t slots) {
  size_t size = 0;
  for (const Measure& measure : reduction.measures) size += measure.planes * measure.total_size;
  return size * slots;
}

size_t Partial::capacity() const {
  size_t size = 0;
  for (const Totals& totals : totals_) size += totals.capacity;
  return size;
}

void Partial::clear(size_t slots) {
  slots_ = slots;
  for (Totals& totals : totals_) totals.is_used = false;
}

uint8_t* Partial::totals_of(size_t nth) {
  Totals& totals = totals_[nth];
  if (totals.is_used) return reinterpret_cast<uint8_t*>(totals.words.get());
  const Measure& measure = reduction_.measures[nth];
  const size_t size = measure.planes * measure.total_size * slots_;
  if (totals.capacity < size) {
    totals.words = std::make_unique_for_overwrite<uint64_t[]>(divide_up(size, sizeof(uint64_t)));
    totals.capacity = size;
  }
  auto* bytes = reinterpret_cast<uint8_t*>(totals.words.get());
  if (measure.start == 0) {
    std::memset(bytes, 0, size);
  } else {
    std::memcpy(bytes, &measure.start, measure.total_size);
    repeat_first(measure.total_size, {bytes, size});
  }
  totals.is_used = true;
  return bytes;
}

void Partial::add_to_result(const Cell& cell, std::span<const size_t> order) const {
  std::vector<Level> levels;
  int64_t first = 0;
  for (const size_t axis : order) {
    const Picks& picks = cell.selection.axes[axis].picks;
    Level level{picks.positions, picks.count, reduction_.slot_strides[axis]};
    if (axis == reduction_.group_axis) {
      const auto count = std::ssize(cell.groups);
      const bool are_even = cell.groups.back() - cell.groups.front() + 1 == count;
      level = {
          {cell.groups.front(), 1, are_even ? nullptr : cell.groups.data()}, count, level.stride};
    }
    if (level.stride == 0) continue;
    if (level.count == 1) {
      first += level.positions[0] * level.stride;
    } else {
      levels.push_back(level);
    }
  }
  if (levels.empty()) levels.push_back({{}, 1, 1});
  for (size_t nth = 0; nth < totals_.size(); ++nth) {
    const auto* from = reinterpret_cast<const uint8_t*>(totals_[nth].words.get());
    if (totals_[nth].is_used) add_level(reduction_.measures[nth], levels, from, first);
  }
}

// Returns the end of the partial totals that it has added.
const uint8_t* Partial::add_level(const Measure& measure, std::span<const Level> levels,
                                  const uint8_t* from, int64_t slot) const {
  const auto [positions, count, stride] = levels.front();
  const int64_t run = levels.size() == 1 && positions.listed == nullptr ? count : 1;
  for (int64_t i = 0; i < count; i += run) {
    const int64_t own = slot + positions[i] * stride;
    if (levels.size() > 1) {
      from = add_level(measure, levels.subspan(1), from, own);
      continue;
    }
    join_totals(measure, kernels_, from, slots_, run, measure.totals + own * measure.total_size,
                reduction_.slots, positions.step * stride);
    from += run * measure.total_size;
  }
  return from;
}

}  // namespace fastchunk
