#include "reduce/adder.hpp"

#include <cstring>
#include <optional>
#include <utility>

namespace fastchunk {

void Adder::add(const Rows& rows, Partial& partial) {
  const size_t spanned = (rows.rows - 1) * rows.from_stride + rows.count;
  std::optional<bool> found_nan;
  const auto has_nan = [&] {
    if (!found_nan) found_nan = kernels_.has_nan(reduction_.type, rows.from, spanned);
    return *found_nan;
  };
  Number staged = reduction_.type;
  const uint8_t* numbers = rows.from;
  for (size_t nth = 0; nth < reduction_.measures.size(); ++nth) {
    const Measure& measure = reduction_.measures[nth];
    const Statistic statistic = measure.statistic;
    // Most rows have no NaN, and adding them is faster if none need be looked for.
    const bool is_extreme = statistic == Statistic::least || statistic == Statistic::greatest;
    const bool skips_nan =
        is_extreme ? measure.skips_nan
                   : (measure.skips_nan || statistic == Statistic::missing) && has_nan();
    if (statistic == Statistic::missing && !skips_nan) continue;
    if (std::exchange(staged, measure.type) != measure.type) {
      numbers = cast(rows.from, spanned, reduction_.type, measure.type, numbers_);
    }
    const Tally tally{
        .statistic = statistic,
        .type = measure.type,
        .skips_nan = skips_nan,
        .from = numbers,
        .from_stride = rows.from_stride,
        .rows = static_cast<size_t>(rows.rows),
        .count = static_cast<size_t>(rows.count),
        .totals = partial.totals_of(nth) + rows.slot * measure.total_size,
        .totals_stride = rows.slot_stride,
        .plane = partial.slots(),
        .folds_row = rows.folds_row,
        .times = rows.times,
        .edges = measure.edges.data(),
        .bins = measure.planes,
    };
    if (reduction_.weights.data == nullptr) {
      kernels_.tally(tally);
    } else {
      add_weighted(tally, rows, measure.total_size);
    }
  }
}

void Adder::add_weighted(Tally tally, const Rows& rows, size_t total_size) {
  const Weights& weights = reduction_.weights;
  tally.is_mask = weights.type == Number::b1;
  tally.weights_vary = rows.weight_step != 0 && rows.count > 1;
  const Number type = tally.is_mask ? Number::u1 : weights.type;
  const Number whole = tally.is_mask ? Number::u1 : Number::i8;
  const Number wanted = tally.statistic == Statistic::exact_sum ? whole : Number::f8;
  const auto size = static_cast<int64_t>(size_of(type));
  const bool is_contiguous =
      rows.listed_weights == nullptr && (!tally.weights_vary || rows.weight_step == 1);
  if (is_contiguous && type == wanted) {
    tally.weights = weights.data + rows.weight * size;
    tally.weights_stride = rows.weight_stride;
    return kernels_.tally(tally);
  }
  const int64_t count = tally.weights_vary ? rows.count : 1;
  tally.rows = 1;
  for (int64_t row = 0; row < rows.rows; ++row) {
    Tally one = tally;
    const int64_t first = rows.weight + row * rows.weight_stride;
    auto* gathered = reinterpret_cast<uint8_t*>(gathered_weights_.data());
    for (int64_t i = 0; !is_contiguous && i < count; ++i) {
      const int64_t nth = rows.listed_weights != nullptr ? rows.listed_weights[i] : i;
      std::memcpy(gathered + i * size, weights.data + (first + nth * rows.weight_step) * size,
                  size);
    }
    const uint8_t* own = is_contiguous ? weights.data + first * size : gathered;
    one.weights = cast(own, count, type, wanted, weights_);
    one.from += row * rows.from_stride * size_of(tally.type);
    one.totals += row * rows.slot_stride * static_cast<int64_t>(total_size);
    kernels_.tally(one);
  }
}

const uint8_t* Adder::cast(const uint8_t* from, size_t count, Number type, Number wanted,
                           Stage& stage) const {
  if (type == wanted) return from;
  auto* to = reinterpret_cast<uint8_t*>(stage.data());
  uint64_t unused = 0;
  kernels_.calculate({Arithmetic::Kind::cast, type, wanted}, from, count, to, unused);
  return to;
}

}  // namespace fastchunk
