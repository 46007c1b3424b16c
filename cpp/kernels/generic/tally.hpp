// Adds numbers to their totals. These are plain loops, which the compiler vectorises.
#pragma once

#include "kernels/generic/numbers.hpp"

namespace fastchunk {
namespace {

// A row is folded into this many partial totals, so that the additions need not wait for each
// other.
constexpr size_t kLanes = 16;

// The three kinds of weights of one row.
template <class Weight>
struct Unweighted {
  Weight operator[](size_t /*i*/) const { return 1; }
  static bool counts(size_t /*i*/) { return true; }
};

template <class Weight>
struct OneWeight {
  Weight weight;

  Weight operator[](size_t /*i*/) const { return weight; }
  static bool counts(size_t /*i*/) { return true; }
};

template <class Weight>
struct EachWeight {
  const uint8_t* weights;
  Weight excluded;

  Weight operator[](size_t i) const { return load<Weight>(weights + i * sizeof(Weight)); }
  bool counts(size_t i) const { return (*this)[i] != excluded; }
};

// An operation has `add(total, number, weights, i)`, and `join` for two totals. With kIsExact, the
// order of the additions does not matter.
struct ExactSum {
  using Total = uint64_t;
  static constexpr bool kIsExact = true;

  template <class Value, class Weights>
  static Total add(Total total, Value x, const Weights& weights, size_t i) {
    if constexpr (std::is_same_v<Weights, EachWeight<uint8_t>>) {
      return total + static_cast<Total>(static_cast<Value>(x & -Value{weights[i] != 0}));
    } else {
      return total + static_cast<Total>(x) * weights[i];
    }
  }
};

template <Statistic Kind, bool SkipsNan>
struct FloatSum {
  using Total = double;
  static constexpr bool kIsExact = false;

  static Total none(Total /*total*/) { return 0; }
  static Total join(Total one, Total other) { return one + other; }
  template <class Value, class Weights>
  static Total add(Total total, Value x, const Weights& weights, size_t i) {
    if constexpr (Kind == Statistic::missing) {
      return total + double{x != x ? Value{1} : Value{0}} * weights[i];
    } else if constexpr (Kind == Statistic::weight) {
      return total + double{SkipsNan && x != x ? Value{0} : Value{1}} * weights[i];
    } else {
      const double number = SkipsNan && x != x ? Value{0} : x;
      return total + (weights.counts(i) ? number : 0.0) * weights[i];
    }
  }
};

// If NaN is skipped, the totals start as NaN.
template <class Value, bool IsLeast, bool SkipsNan>
struct Extreme {
  using Total = Value;
  static constexpr bool kIsExact = std::is_integral_v<Value>;

  static Total none(Total total) { return total; }
  static Total join(Total total, Total x) {
    const Total better = (IsLeast ? x < total : x > total) ? x : total;
    return (SkipsNan ? total != total : x != x) ? x : better;
  }
  template <class Weights>
  static Total add(Total total, Value x, const Weights& /*weights*/, size_t /*i*/) {
    return join(total, x);
  }
};

template <class Operation, class Value, class Weights, class Total>
[[gnu::always_inline]] inline void add_each(const uint8_t* __restrict from, size_t count,
                                            Total* __restrict totals, Weights weights,
                                            size_t first = 0) {
  for (size_t i = 0; i < count; ++i) {
    const auto x = load<Value>(from + (first + i) * sizeof(Value));
    totals[i] = Operation::add(totals[i], x, weights, first + i);
  }
}

template <class Operation, class Value, class Weights, class Total>
Total folded(const uint8_t* from, size_t count, Total total, Weights weights) {
  size_t done = 0;
  if constexpr (!Operation::kIsExact) {
    if (count >= kLanes) {
      Total lanes[kLanes];
      for (Total& lane : lanes) lane = Operation::none(total);
      for (; done + kLanes <= count; done += kLanes) {
        // Unrolled in full, this loop would no longer be vectorised.
#pragma GCC unroll 4
        for (size_t i = 0; i < kLanes; ++i) {
          const auto x = load<Value>(from + (done + i) * sizeof(Value));
          lanes[i] = Operation::add(lanes[i], x, weights, done + i);
        }
      }
      for (size_t half = kLanes / 2; half != 0; half /= 2) {
        for (size_t i = 0; i < half; ++i) lanes[i] = Operation::join(lanes[i], lanes[i + half]);
      }
      total = Operation::join(total, lanes[0]);
    }
  }
  for (size_t i = done; i < count; ++i) {
    total = Operation::add(total, load<Value>(from + i * sizeof(Value)), weights, i);
  }
  return total;
}

template <class Operation, class Value, class Weights>
void add_row(const Tally& tally, ptrdiff_t row, Weights weights) {
  using Total = typename Operation::Total;
  const uint8_t* from = tally.from + row * tally.from_stride * ptrdiff_t{sizeof(Value)};
  Total* totals = reinterpret_cast<Total*>(tally.totals) + row * tally.totals_stride;
  if (tally.folds_row) {
    *totals = folded<Operation, Value>(from, tally.count, *totals, weights);
  } else {
    add_each<Operation, Value>(from, tally.count, totals, weights);
  }
}

// Calls `add(row, weights)` for each row that counts. `Stored` is the type of the weights.
template <class Weight, class Stored, class Add>
void each_weighted_row(const Tally& tally, const Add& add) {
  const Stored excluded = tally.is_mask ? 0 : std::numeric_limits<Stored>::quiet_NaN();
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(tally.rows); ++row) {
    auto weight = static_cast<Weight>(tally.times);
    if (tally.weights != nullptr) {
      const uint8_t* own = tally.weights + row * tally.weights_stride * ptrdiff_t{sizeof(Stored)};
      const EachWeight<Stored> weights{own, excluded};
      if (tally.weights_vary) {
        add(row, weights);
        continue;
      }
      if (!weights.counts(0)) continue;
      if (!tally.is_mask) weight *= weights[0];
    }
    if (weight == 1) {
      add(row, Unweighted<Weight>{});
    } else {
      add(row, OneWeight<Weight>{weight});
    }
  }
}

template <class Operation, class Value, class Stored = double>
void add_rows(const Tally& tally) {
  each_weighted_row<typename Operation::Total, Stored>(
      tally, [&](ptrdiff_t row, auto weights) { add_row<Operation, Value>(tally, row, weights); });
}

template <class Value, bool SkipsNan>
void add_extremes(const Tally& tally) {
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(tally.rows); ++row) {
    if (tally.statistic == Statistic::least) {
      add_row<Extreme<Value, true, SkipsNan>, Value>(tally, row, Unweighted<int>{});
    } else {
      add_row<Extreme<Value, false, SkipsNan>, Value>(tally, row, Unweighted<int>{});
    }
  }
}

// The shift is the first number that counts. Being near the mean, it keeps the squares small.
template <bool SkipsNan, class Weights>
void add_each_spread(const uint8_t* __restrict from, size_t count, Weights weights, size_t first,
                     double* __restrict weight, double* __restrict shift, double* __restrict linear,
                     double* __restrict square) {
  for (size_t i = 0; i < count; ++i) {
    const auto x = load<double>(from + (first + i) * sizeof(double));
    const bool counts = (!SkipsNan | (x == x)) & weights.counts(first + i);
    const double own = counts ? weights[first + i] : 0.0;
    shift[i] = (weight[i] == 0) & (own != 0) ? x : shift[i];
    const double distance = counts ? x - shift[i] : 0.0;
    weight[i] += own;
    linear[i] += own * distance;
    square[i] += own * distance * distance;
  }
}

template <bool SkipsNan, class Weights>
void fold_spread(const uint8_t* from, size_t count, Weights weights, double* totals, size_t plane) {
  size_t done = 0;
  const auto add_one = [&] {
    add_each_spread<SkipsNan>(from, 1, weights, done++, totals, totals + plane, totals + 2 * plane,
                              totals + 3 * plane);
  };
  while (done < count && *totals == 0) add_one();
  if (count - done >= kLanes) {
    const double shift = totals[plane];
    double weight[kLanes]{};
    double linear[kLanes]{};
    double square[kLanes]{};
    for (; done + kLanes <= count; done += kLanes) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kLanes; ++i) {
        const auto x = load<double>(from + (done + i) * sizeof(double));
        const bool counts = (!SkipsNan | (x == x)) & weights.counts(done + i);
        const double own = counts ? weights[done + i] : 0.0;
        const double distance = counts ? x - shift : 0.0;
        weight[i] += own;
        linear[i] += own * distance;
        square[i] += own * distance * distance;
      }
    }
    const auto add_lanes = [](double& total, const double (&lanes)[kLanes]) {
      double sum = 0;
      for (const double lane : lanes) sum += lane;
      total += sum;
    };
    add_lanes(totals[0], weight);
    add_lanes(totals[2 * plane], linear);
    add_lanes(totals[3 * plane], square);
  }
  while (done < count) add_one();
}

template <bool SkipsNan>
void add_spreads(const Tally& tally) {
  each_weighted_row<double, double>(tally, [&](ptrdiff_t row, auto weights) {
    const uint8_t* from = tally.from + row * tally.from_stride * ptrdiff_t{sizeof(double)};
    double* totals = reinterpret_cast<double*>(tally.totals) + row * tally.totals_stride;
    const size_t plane = tally.plane;
    if (tally.folds_row) return fold_spread<SkipsNan>(from, tally.count, weights, totals, plane);
    add_each_spread<SkipsNan>(from, tally.count, weights, 0, totals, totals + plane,
                              totals + 2 * plane, totals + 3 * plane);
  });
}

// Calls `visit(number)` for every number.
template <class Value, class Visit>
void each_number(const Tally& tally, const Visit& visit) {
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(tally.rows); ++row) {
    const uint8_t* from = tally.from + row * tally.from_stride * ptrdiff_t{sizeof(Value)};
    for (size_t i = 0, count = tally.count; i < count; ++i) {
      visit(load<Value>(from + i * sizeof(Value)));
    }
  }
}

// As in NumPy, the last bin includes its upper edge.
inline void count_in_bins(const Tally& tally) {
  auto* counts = reinterpret_cast<uint64_t*>(tally.totals);
  const double* edges = tally.edges;
  const size_t last = tally.bins - 1;
  const uint64_t times = tally.times;
  const double low = edges[0];
  const double high = edges[tally.bins];
  const double scale = static_cast<double>(tally.bins) / (high - low);
  each_number<double>(tally, [=](double x) {
    if (!(x >= low && x <= high)) return;
    // The guess is right, but for rounding, if the bins are equally wide.
    const double guess = (x - low) * scale;
    size_t bin = guess < static_cast<double>(last) ? static_cast<int64_t>(guess) : last;
    if (x < edges[bin] || (x >= edges[bin + 1] && bin != last)) {
      bin = 0;
      for (size_t left = last + 1; left > 1; left -= left / 2) {
        bin += x >= edges[bin + left / 2] ? left / 2 : 0;
      }
    }
    counts[bin] += times;
  });
}

template <class Value, bool SkipsNan>
void tally_floats(const Tally& tally) {
  using enum Statistic;
  if (tally.statistic == sum) add_rows<FloatSum<sum, SkipsNan>, Value>(tally);
  if (tally.statistic == weight) add_rows<FloatSum<weight, SkipsNan>, Value>(tally);
  if (tally.statistic == missing) add_rows<FloatSum<missing, true>, Value>(tally);
  if (tally.statistic == least || tally.statistic == greatest) add_extremes<Value, SkipsNan>(tally);
  if (tally.statistic == spread) add_spreads<SkipsNan>(tally);
  if (tally.statistic == bins) count_in_bins(tally);
}

template <class Value>
void tally_integers(const Tally& tally) {
  if (tally.statistic == Statistic::occurrences) {
    if constexpr (sizeof(Value) <= 2) {
      auto* counts = reinterpret_cast<uint64_t*>(tally.totals);
      const uint64_t times = tally.times;
      each_number<std::make_unsigned_t<Value>>(tally, [=](auto bits) { counts[bits] += times; });
    }
  } else if (tally.statistic != Statistic::exact_sum) {
    add_extremes<Value, false>(tally);
  } else if (tally.weights == nullptr || tally.is_mask) {
    add_rows<ExactSum, Value, uint8_t>(tally);
  } else if constexpr (sizeof(Value) == 8) {
    add_rows<ExactSum, uint64_t, uint64_t>(tally);
  }
}

inline void tally(const Tally& tally) {
  with_type(tally.type, [&]<class Value>(Value) {
    if constexpr (std::is_integral_v<Value>) {
      tally_integers<Value>(tally);
    } else if (tally.skips_nan) {
      tally_floats<Value, true>(tally);
    } else {
      tally_floats<Value, false>(tally);
    }
  });
}

template <class Value, class Bits>
bool has_nan_among(const uint8_t* from, size_t count) {
  Bits found = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto x = load<Value>(from + i * sizeof(Value));
    found |= x != x ? -1 : 0;
  }
  return found != 0;
}

inline bool has_nan(Number type, const uint8_t* from, size_t count) {
  if (type == Number::f4) return has_nan_among<float, int32_t>(from, count);
  return type == Number::f8 && has_nan_among<double, int64_t>(from, count);
}

}  // namespace
}  // namespace fastchunk
