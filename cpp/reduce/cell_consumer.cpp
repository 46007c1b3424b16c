#include "reduce/cell_consumer.hpp"

#include <cstring>
#include <utility>

namespace fastchunk {
namespace {

template <class Number, class Line>
void gather(const uint8_t* from, const Line& offsets, int64_t first, int64_t count, uint8_t* to) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t offset = offsets[first + i] - offsets[first];
    std::memcpy(to + i * sizeof(Number), from + offset * sizeof(Number), sizeof(Number));
  }
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): the stages are written before they are read
CellConsumer::CellConsumer(const Reduction& reduction, const Kernels& kernels)
    : reduction_(reduction),
      kernels_(kernels),
      size_(size_of(reduction.type)),
      adder_(reduction, kernels) {}

bool CellConsumer::Level::is_even() const {
  return offsets.listed == nullptr && slots.listed == nullptr && weights.listed == nullptr;
}

CellConsumer::Place CellConsumer::Level::at(Place start, int64_t i) const {
  return {start.offset + offsets[i], start.slot + slots[i], start.weight + weights[i]};
}

int64_t CellConsumer::Level::count_before(int64_t offset) const {
  if (offset <= 0) return 0;
  const int64_t steps = (offset - 1) / offsets.step + 1;
  if (offsets.listed == nullptr) return std::min(steps, count);
  const int64_t* listed = offsets.listed;
  return std::lower_bound(listed, listed + count, listed[0] + steps) - listed;
}

void CellConsumer::start_cell(const Cell& cell, const Grid& grid, Partial& partial) {
  cell_ = &cell;
  grid_ = &grid;
  partial_ = &partial;
}

void CellConsumer::start_chunk(Position position) {
  // Sets the line to a sequence times a stride, and returns the first offset.
  const auto follow = [](Line& line, const Sequence& sequence, int64_t count, int64_t stride) {
    const int64_t step = count > 1 ? sequence[1] - sequence[0] : 0;
    int64_t even = sequence.listed == nullptr || stride == 0 ? count : 1;
    while (even < count && sequence[even] - sequence[even - 1] == step) ++even;
    line = even == count ? Line{step * stride} : Line{stride, sequence.listed};
    return sequence[0] * stride;
  };
  levels_.clear();
  first_ = {};
  int64_t stride = 1;
  for (size_t i = grid_->rank(); i-- > 0;) {
    const size_t axis = grid_->order[i];
    const int64_t length = grid_->chunk_shape[axis];
    const Picks& of_cell = cell_->selection.axes[axis].picks;
    const Picks picks = of_cell.in_chunk(position[axis], length);
    const Sequence slots{0, 1, axis == reduction_.group_axis ? cell_->nth_group.data() : nullptr};
    const auto& weights = reduction_.weights;
    Level level{.count = picks.count};
    follow(level.offsets, picks.indices, picks.count, stride);
    if (level.offsets.is_constant()) level.offsets = {stride, picks.indices.listed};  // a repeat
    first_.offset += picks.indices[0] % length * stride;
    first_.slot += follow(level.slots, slots.from(of_cell.count_below(position[axis] * length)),
                          picks.count, cell_->slot_strides[axis]);
    first_.weight += follow(level.weights, picks.positions, picks.count,
                            weights.data == nullptr ? 0 : weights.strides[axis]);
    if (level.count > 1) add_level(level);
    stride *= length;
  }
  if (levels_.empty()) levels_.emplace_back();
}

void CellConsumer::add_level(Level level) {
  if (levels_.empty()) return levels_.push_back(level);
  Level& inner = levels_.back();
  const auto continues = [&](Line Level::* line) {
    return (level.*line).step == (inner.*line).step * inner.count;
  };
  if (inner.is_even() && level.is_even() && continues(&Level::offsets) &&
      continues(&Level::slots) && continues(&Level::weights)) {
    inner.count *= level.count;
    return;
  }
  level.inner = inner.offsets[inner.count - 1] + inner.inner;
  levels_.push_back(level);
}

void CellConsumer::take(const Placement& placement, const Block& block, Range range) {
  const size_t begin = finish_split_number(block, range);
  const size_t end = std::max(begin, round_down(range.end, size_));
  const size_t most =
      std::min<size_t>(round_up(tuning().piece, size_), Adder::kMostNumbers * size_);
  // If the block has several turns of the outermost loop, and they all go to the same slots, it is
  // taken a column at a time. A column's totals then stay in the first-level cache.
  const Level& outermost = levels_.back();
  const size_t turn = outermost.offsets.step * size_;
  const bool shares_slots =
      outermost.is_even() && outermost.slots.is_constant() && !levels_[0].slots.is_constant();
  if (shares_slots && turn > most && turn < range.size() && block.form != Block::Form::repeated) {
    for (size_t column = 0; column < turn; column += most) {
      const size_t width = std::min(most, turn - column);
      for (size_t start = round_down(begin, turn) + column; start < end; start += turn) {
        add_range(placement, block, {std::max(start, begin), std::min(start + width, end)}, most);
      }
    }
  } else {
    add_range(placement, block, {begin, end}, most);
  }
  if (end < range.end) {
    const Range start{end, range.end};
    std::copy_n(block.view(start, unshuffled_.data(), kernels_), start.size(), split_.begin());
  }
}

void CellConsumer::add_range(const Placement& placement, const Block& block, Range range,
                             size_t most) {
  const bool is_constant = block.form == Block::Form::repeated && size_ % block.element_size == 0;
  const size_t end = std::min(range.end, placement.selected().end);
  for (size_t begin = range.begin; begin < end && (begin = placement.next_selected(begin)) < end;) {
    Range piece{begin, std::min(end, begin + most)};
    const uint8_t* numbers = block.view(piece, unshuffled_.data(), kernels_);
    const auto count = static_cast<int64_t>(piece.size() / size_);
    if (is_constant) piece.end = end;
    add_piece(numbers, piece, is_constant ? count : 0);
    begin = piece.end;
  }
}

// Returns where the block's first whole number starts, or the end of the range.
size_t CellConsumer::finish_split_number(const Block& block, Range range) {
  const size_t had = range.begin % size_;
  if (had == 0) return range.begin;
  const Range rest{range.begin, std::min(range.end, range.begin - had + size_)};
  std::copy_n(block.view(rest, unshuffled_.data(), kernels_), rest.size(), &split_[had]);
  if (had + rest.size() == size_) add_piece(split_.data(), {rest.end - size_, rest.end}, 0);
  return rest.end;
}

void CellConsumer::add_piece(const uint8_t* numbers, Range piece, int64_t constant_count) {
  numbers_ = numbers;
  begin_ = static_cast<int64_t>(piece.begin / size_);
  end_ = static_cast<int64_t>(piece.end / size_);
  constant_count_ = constant_count;
  walk(levels_.size() - 1, first_, 1);
}

const uint8_t* CellConsumer::number_at(int64_t offset) const {
  return constant_count_ != 0 ? numbers_ : numbers_ + (offset - begin_) * size_;
}

void CellConsumer::walk(size_t depth, Place place, uint64_t times) {
  if (depth == 0) return add_row(place, times);
  const Level& level = levels_[depth];
  const Level& row = levels_[0];
  const int64_t begin = begin_ - place.offset;
  const int64_t end = end_ - place.offset;
  const int64_t first_whole = level.count_before(begin);
  const int64_t wholes = level.count_before(end - level.inner + 1) - first_whole;
  // In a constant block, the turns that have the same slots and weights are added as one.
  const bool is_alike = constant_count_ != 0 && level.slots.is_constant() &&
                        level.weights.is_constant() && row.weights.is_constant();
  const bool has_plain_rows = depth == 1 && constant_count_ == 0 && level.is_even() &&
                              row.is_even() && row.offsets.step == 1 &&
                              (row.slots.step == 0 || row.slots.step == 1);
  for (int64_t i = level.count_before(begin - level.inner + 1), stop = level.count_before(end);
       i < stop;) {
    const Place own = level.at(place, i);
    const bool takes_wholes = i == first_whole && wholes > 0 && (is_alike || has_plain_rows);
    if (takes_wholes && has_plain_rows) {
      adder_.add({.from = number_at(own.offset),
                  .count = row.count,
                  .slot = own.slot,
                  .folds_row = row.slots.is_constant(),
                  .weight = own.weight,
                  .weight_step = row.weights.step,
                  .rows = wholes,
                  .from_stride = level.offsets.step,
                  .slot_stride = level.slots.step,
                  .weight_stride = level.weights.step},
                 *partial_);
    } else {
      walk(depth - 1, own, takes_wholes ? times * wholes : times);
    }
    i += takes_wholes ? wholes : 1;
  }
}

void CellConsumer::add_row(Place place, uint64_t times) {
  const Level& row = levels_[0];
  const int64_t stop = row.count_before(end_ - place.offset);
  const int64_t most = constant_count_ != 0 ? constant_count_ : Adder::kMostNumbers;
  const bool has_own_slots = row.slots.listed == nullptr && row.slots.step == 1;
  for (int64_t i = row.count_before(begin_ - place.offset); i < stop;) {
    int64_t count = has_own_slots || row.slots.is_constant() ? stop - i : 1;
    while (i + count < stop && row.slots[i + count] == row.slots[i]) ++count;
    const Place own = row.at(place, i);
    Adder::Rows rows{.from = number_at(own.offset),
                     .count = std::min(count, most),
                     .slot = own.slot,
                     .folds_row = !has_own_slots,
                     .weight = own.weight,
                     .weight_step = row.weights.step,
                     .times = times};
    if (row.weights.listed != nullptr) {
      rows.listed_weights = row.weights.listed + i;
      rows.weight -= *rows.listed_weights * rows.weight_step;
    }
    if (constant_count_ != 0 && rows.folds_row && row.weights.is_constant()) {
      rows.times *= count;
      rows.count = 1;
      i += count - 1;
    } else if (constant_count_ == 0 && (row.offsets.listed != nullptr || row.offsets.step != 1)) {
      auto* to = reinterpret_cast<uint8_t*>(gathered_.data());
      const auto copy = size_ == 1   ? gather<uint8_t, Line>
                        : size_ == 2 ? gather<uint16_t, Line>
                        : size_ == 4 ? gather<uint32_t, Line>
                                     : gather<uint64_t, Line>;
      copy(std::exchange(rows.from, to), row.offsets, i, rows.count, to);
    }
    adder_.add(rows, *partial_);
    i += rows.count;
  }
}

}  // namespace fastchunk
