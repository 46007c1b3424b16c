#include "reduce/cells.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace fastchunk {
namespace {

// With this many cells, even many threads finish at about the same time.
constexpr size_t kManyCells = 256;
constexpr size_t kSmallestCell = 256 * kKiB;
constexpr size_t kUsualCell = 8 * kMiB;
// Clearing and joining partial totals takes little time if each gets this many numbers. Cells grow
// for that only while there are kFewCells.
constexpr size_t kNumbersPerSlot = 128;
constexpr size_t kFewCells = 32;
// This many partial totals stay in the second-level cache.
constexpr size_t kFewSlots = 32 * kKiB;

int64_t extent_of(const Picks& picks) {
  return picks.indices[picks.count - 1] - picks.indices[0] + 1;
}

// Returns the shape of what is decoded at once. That is a chunk, unless a stretch of one will do.
std::vector<int64_t> unit_of(const Encoding& encoding) {
  std::vector<int64_t> unit = encoding.grid.chunk_shape;
  if (!may_be_divisible(encoding.chain) || is_sequential(encoding.filters)) return unit;
  const size_t most = is_uncompressed(encoding.chain) ? 2 * kSmallestCell : 2 * kUsualCell;
  size_t size = encoding.chunk_size();
  for (const size_t axis : encoding.grid.order) {
    if (size <= most) break;
    const size_t across = size / unit[axis];
    unit[axis] = std::max<int64_t>(static_cast<int64_t>(most / across), 1);
    size = across * unit[axis];
  }
  return unit;
}

// Returns how many indices are decoded along an axis, if whole units are.
int64_t decoded_along(const Picks& picks, int64_t unit) {
  const int64_t spanned = picks.indices[picks.count - 1] / unit - picks.indices[0] / unit + 1;
  return std::min(spanned, picks.count) * unit;
}

}  // namespace

size_t decoded_size(const Share& share) {
  const std::vector<int64_t> unit = unit_of(*share.encoding);
  size_t size = share.encoding->element_size;
  for (size_t axis = 0; axis < unit.size(); ++axis) {
    size = saturating_product(size, decoded_along(share.selection.axes[axis].picks, unit[axis]));
  }
  return size;
}

Cells::Cells(const Reduction& reduction, const Share& share, size_t whole)
    : reduction_(&reduction), share_(&share) {
  const Encoding& encoding = *share.encoding;
  const auto picks = [&](size_t axis) -> const Picks& { return share.selection.axes[axis].picks; };
  const std::vector<int64_t> unit = unit_of(encoding);
  std::vector<int64_t> span = unit;
  size_t size = encoding.element_size;
  size_t slots = 1;
  for (size_t axis = 0; axis < unit.size(); ++axis) {
    size *= unit[axis];
    if (is_kept(axis)) slots *= std::min(unit[axis], picks(axis).count);
  }
  const auto grow = [&](size_t axis, size_t most) {
    const size_t units = decoded_along(picks(axis), unit[axis]) / unit[axis];
    const size_t times = std::clamp<size_t>(most, 1, units);
    size *= times;
    // The stretches start at multiples of the span, so a whole axis needs one that covers it.
    const int64_t all = picks(axis).indices[0] + extent_of(picks(axis));
    span[axis] = times == units ? all : unit[axis] * static_cast<int64_t>(times);
    return times;
  };

  const size_t usual = std::clamp(whole / kManyCells, kSmallestCell, kUsualCell);
  const size_t for_slots = kNumbersPerSlot * slots * encoding.element_size;
  const size_t wanted = std::max(usual, std::min(for_slots, whole / kFewCells));
  const auto& order = encoding.grid.order;
  for (size_t i = order.size(); i-- > 0;) {
    if (!is_kept(order[i])) grow(order[i], wanted / size);
  }
  // The slowest axes grow first, so that the rows of a chunk stay next to each other in the totals.
  for (const size_t axis : order) {
    if (is_kept(axis)) slots *= grow(axis, std::min(usual / size, kFewSlots / slots));
  }
  for (size_t axis = 0; axis < unit.size(); ++axis) {
    cuts_.push_back(cuts_along(axis, unit[axis], span[axis], slots));
    size_ = saturating_product(size_, cuts_.back().size() - 1);
  }
}

bool Cells::is_kept(size_t axis) const {
  return reduction_->slot_strides[axis] != 0 && axis != reduction_->group_axis;
}

// Along the axis of the groups, a stretch also ends before a unit whose new groups would give the
// cell too many slots.
std::vector<int64_t> Cells::cuts_along(size_t axis, int64_t unit, int64_t span,
                                       size_t slots) const {
  const Picks& picks = share_->selection.axes[axis].picks;
  const auto end_of = [&](int64_t first, int64_t length) {
    return picks.count_below((picks.indices[first] / length + 1) * length);
  };
  std::vector<int64_t> cuts{0};
  while (cuts.back() < picks.count) {
    int64_t end = end_of(cuts.back(), span);
    std::unordered_set<int64_t> groups;
    for (int64_t next = cuts.back(); axis == reduction_->group_axis && next < end;) {
      const int64_t start = std::exchange(next, end_of(next, unit));
      const size_t before = groups.size();
      for (int64_t i = start; i < next; ++i) groups.insert(reduction_->groups[picks.positions[i]]);
      if (before != 0 && groups.size() > before && groups.size() * slots > kFewSlots) end = start;
    }
    cuts.push_back(end);
  }
  return cuts;
}

Cell Cells::operator[](size_t nth) const {
  const auto& order = share_->encoding->grid.order;
  const size_t rank = order.size();
  Cell cell;
  cell.selection.axes.resize(rank);
  cell.slot_strides.resize(rank);
  cell.bounds.resize(rank);
  for (const bool of_kept : {true, false}) {
    for (size_t i = rank; i-- > 0;) {
      const size_t axis = order[i];
      if (is_kept(axis) != of_kept) continue;
      const size_t stretches = cuts_[axis].size() - 1;
      const int64_t* cut = &cuts_[axis][nth % stretches];
      const Picks& all = share_->selection.axes[axis].picks;
      cell.selection.axes[axis].picks = {all.indices.from(*cut), all.positions.from(*cut),
                                         cut[1] - *cut};
      nth /= stretches;
    }
  }
  for (size_t i = rank; i-- > 0;) {
    const size_t axis = order[i];
    const Picks& picks = cell.selection.axes[axis].picks;
    if (reduction_->slot_strides[axis] == 0) continue;
    cell.slot_strides[axis] = static_cast<int64_t>(cell.slots);
    if (axis != reduction_->group_axis) {
      const int64_t* listed = picks.positions.listed;
      const std::array<int64_t, 2> ends{picks.positions[0], picks.positions[picks.count - 1]};
      const auto [low, high] =
          std::ranges::minmax(listed != nullptr ? std::span(listed, picks.count) : ends);
      cell.bounds[axis] = {low, high};
      cell.slots *= picks.count;
      continue;
    }
    for (int64_t k = 0; k < picks.count; ++k) {
      cell.nth_group.push_back(reduction_->groups[picks.positions[k]]);
    }
    auto& groups = cell.groups = cell.nth_group;
    std::ranges::sort(groups);
    groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
    for (int64_t& group : cell.nth_group) {
      group = std::ranges::lower_bound(groups, group) - groups.begin();
    }
    cell.bounds[axis] = {groups.front(), groups.back()};
    cell.slots *= groups.size();
  }
  return cell;
}

bool Cell::meets(const Cell& other) const {
  return std::ranges::equal(bounds, other.bounds, [](const auto& one, const auto& another) {
    return one.first <= another.second && another.first <= one.second;
  });
}

}  // namespace fastchunk
