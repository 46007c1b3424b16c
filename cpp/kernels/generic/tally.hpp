// Adds numbers to their totals.
#pragma once

#include "kernels/generic/numbers.hpp"

// NOLINTBEGIN(misc-redundant-expression): only `x != x` finds NaN in both vectors and numbers.
namespace fastchunk {
namespace {

// The operations below take a `Pack` of numbers, which is a vector or a single one.
template <class Vector, class Number>
struct Packs {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores a dependent size in an alias
  typedef Number Pack __attribute__((vector_size(sizeof(Vector))));
  static constexpr size_t kLanes = sizeof(Vector) / sizeof(Number);
};

template <class Pack, class Number>
[[gnu::always_inline]] inline Pack spread_over(Number number) {
  return number - Pack{};
}

// Loads the values from index `i` on, and converts each to the type of the pack's numbers.
template <class Pack, class Number, class Value>
[[gnu::always_inline]] inline Pack load_as(const uint8_t* from, size_t i) {
  if constexpr (std::is_same_v<Number, Value>) {
    return load<Pack>(from + i * sizeof(Value));
  } else if constexpr (std::is_same_v<Pack, Number>) {
    return static_cast<Number>(load<Value>(from + i * sizeof(Value)));
  } else {
    Pack pack;
#pragma GCC unroll 8
    for (size_t lane = 0; lane < sizeof(Pack) / sizeof(Number); ++lane) {
      pack[lane] = static_cast<Number>(load<Value>(from + (i + lane) * sizeof(Value)));
    }
    return pack;
  }
}

// These are the three kinds of weights of a row. `masked` gives 0 for what a mask leaves out.
struct Unweighted {
  template <class Pack>
  static Pack weighted(Pack x, size_t /*i*/) {
    return x;
  }
  template <class Pack>
  static Pack masked(Pack x, size_t /*i*/) {
    return x;
  }
};

template <class Weight>
struct OneWeight : Unweighted {
  Weight weight;

  template <class Pack>
  Pack weighted(Pack x, size_t /*i*/) const {
    return x * weight;
  }
};

template <class Weight>
struct EachWeight {
  const uint8_t* weights;
  Weight excluded;

  template <class Pack>
  Pack weighted(Pack x, size_t i) const {
    return x * load_as<Pack, Weight, Weight>(weights, i);
  }
  template <class Pack>
  Pack masked(Pack x, size_t i) const {
    return load_as<Pack, Weight, Weight>(weights, i) != excluded ? x : Pack{};
  }
};

// Calls `add(row, weights)` for each row that counts. `Stored` is the type of the weights.
template <class Weight, class Stored, class Add>
void each_weighted_row(const Tally& tally, const Add& add) {
  const Stored excluded = tally.is_mask ? 0 : std::numeric_limits<Stored>::quiet_NaN();
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(tally.rows); ++row) {
    auto weight = static_cast<Weight>(tally.times);
    if (tally.weights != nullptr) {
      const uint8_t* own = tally.weights + row * tally.weights_stride * ptrdiff_t{sizeof(Stored)};
      if (tally.weights_vary) {
        add(row, EachWeight<Stored>{own, excluded});
        continue;
      }
      if (load<Stored>(own) == excluded) continue;
      if (!tally.is_mask) weight *= load<Stored>(own);
    }
    if (weight == 1) {
      add(row, Unweighted{});
    } else {
      add(row, OneWeight<Weight>{{}, weight});
    }
  }
}

template <class Value>
const uint8_t* numbers_in(const Tally& tally, ptrdiff_t row) {
  return tally.from + row * tally.from_stride * ptrdiff_t{sizeof(Value)};
}

template <class Total>
Total* totals_of(const Tally& tally, ptrdiff_t row) {
  return reinterpret_cast<Total*>(tally.totals) + row * tally.totals_stride;
}

// An operation has `add(total, numbers, weights, i)`, `join` for two totals, and `none`, which
// gives a total that changes nothing if it is joined to the one given.
template <Statistic Kind, bool SkipsNan>
struct FloatSum {
  using Total = double;

  static Total none(Total /*total*/) { return 0; }
  template <class Pack>
  static Pack join(Pack one, Pack other) {
    return one + other;
  }
  template <class Pack, class Weights>
  static Pack add(Pack total, Pack x, const Weights& weights, size_t i) {
    const Pack one = spread_over<Pack>(1.0);
    if constexpr (Kind == Statistic::missing) x = x != x ? one : Pack{};
    if constexpr (Kind == Statistic::weight) x = SkipsNan ? (x == x ? one : Pack{}) : one;
    if constexpr (Kind == Statistic::sum)
      x = weights.masked(SkipsNan ? (x == x ? x : Pack{}) : x, i);
    return total + weights.weighted(x, i);
  }
};

// If NaN is skipped, the totals start as NaN.
template <class Value, bool IsLeast, bool SkipsNan>
struct Extreme {
  using Total = Value;

  static Total none(Total total) { return total; }
  template <class Pack>
  static Pack join(Pack total, Pack x) {
    const Pack better = IsLeast ? (x < total ? x : total) : (x > total ? x : total);
    if constexpr (std::is_integral_v<Value>) return better;
    return (SkipsNan ? total != total : x != x) ? x : better;
  }
  template <class Pack>
  static Pack add(Pack total, Pack x, Unweighted /*weights*/, size_t /*i*/) {
    return join(total, x);
  }
};

// A row is folded into this many packs, so that the additions need not wait for each other.
constexpr size_t kChains = 4;

template <class Vector, class Operation, class Value, class Weights>
void add_row(const Tally& tally, ptrdiff_t row, Weights weights) {
  using Total = typename Operation::Total;
  using Pack = typename Packs<Vector, Total>::Pack;
  constexpr size_t kLanes = Packs<Vector, Total>::kLanes;
  const uint8_t* from = numbers_in<Value>(tally, row);
  Total* totals = totals_of<Total>(tally, row);
  const size_t count = tally.count;
  const auto added = [&]<class Some>(Some total, size_t i) {
    return Operation::add(total, load_as<Some, Total, Value>(from, i), weights, i);
  };
  size_t i = 0;
  if (!tally.folds_row) {
#pragma GCC unroll 4
    for (; i + kLanes <= count; i += kLanes) {
      auto* own = reinterpret_cast<uint8_t*>(totals + i);
      store(own, added(load<Pack>(own), i));
    }
    for (; i < count; ++i) totals[i] = added(totals[i], i);
    return;
  }
  Total total = *totals;
  if (count >= 2 * kLanes) {
    Pack chains[kChains];
    for (Pack& chain : chains) chain = spread_over<Pack>(Operation::none(total));
    for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
#pragma GCC unroll 4
      for (size_t k = 0; k < kChains; ++k) chains[k] = added(chains[k], i + k * kLanes);
    }
    Pack all = Operation::join(Operation::join(chains[0], chains[1]),
                               Operation::join(chains[2], chains[3]));
    for (; i + kLanes <= count; i += kLanes) all = added(all, i);
    Total own = all[0];
    for (size_t lane = 1; lane < kLanes; ++lane)
      own = Operation::template join<Total>(own, all[lane]);
    total = Operation::join(total, own);
  }
  for (; i < count; ++i) total = added(total, i);
  *totals = total;
}

template <class Vector, class Operation, class Value>
void add_rows(const Tally& tally) {
  each_weighted_row<double, double>(tally, [&](ptrdiff_t row, auto weights) {
    add_row<Vector, Operation, Value>(tally, row, weights);
  });
}

// Without NaN, the numbers themselves do not matter.
template <class Vector, class Value>
void add_weights(const Tally& tally) {
  each_weighted_row<double, double>(tally, [&]<class Weights>(ptrdiff_t row, Weights weights) {
    if (tally.folds_row && std::is_base_of_v<Unweighted, Weights>) {
      *totals_of<double>(tally, row) += weights.weighted(static_cast<double>(tally.count), 0);
    } else {
      add_row<Vector, FloatSum<Statistic::weight, false>, Value>(tally, row, weights);
    }
  });
}

template <class Vector, class Value, bool SkipsNan>
void add_extremes(const Tally& tally) {
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(tally.rows); ++row) {
    if (tally.statistic == Statistic::least) {
      add_row<Vector, Extreme<Value, true, SkipsNan>, Value>(tally, row, Unweighted{});
    } else {
      add_row<Vector, Extreme<Value, false, SkipsNan>, Value>(tally, row, Unweighted{});
    }
  }
}

// The order of these additions does not matter, so the compiler vectorises the plain loops.
template <class Value, class Weights>
void add_exactly(const uint8_t* __restrict from, size_t count, uint64_t* __restrict totals,
                 bool folds_row, Weights weights) {
  constexpr bool kIsMask = std::is_same_v<Weights, EachWeight<uint8_t>>;
  const auto number = [&](size_t i) {
    const auto x = load<Value>(from + i * sizeof(Value));
    if constexpr (kIsMask) return static_cast<Value>(x & -Value{weights.weights[i] != 0});
    if constexpr (std::is_same_v<Weights, EachWeight<uint64_t>>)
      return static_cast<Value>(weights.weighted(uint64_t{x}, i));
    return x;
  };
  uint64_t times = 1;
  if constexpr (std::is_same_v<Weights, OneWeight<uint64_t>>) times = weights.weight;
  if (!folds_row) {
    for (size_t i = 0; i < count; ++i) totals[i] += static_cast<uint64_t>(number(i)) * times;
  } else if (sizeof(Value) <= 2 && count <= size_t{1} << 15) {
    int32_t total = 0;
    for (size_t i = 0; i < count; ++i) total += static_cast<int32_t>(number(i));
    *totals += static_cast<uint64_t>(total) * times;
  } else {
    uint64_t total = 0;
    for (size_t i = 0; i < count; ++i) total += static_cast<uint64_t>(number(i));
    *totals += total * times;
  }
}

template <class Value, class Stored>
void add_exact_sums(const Tally& tally) {
  each_weighted_row<uint64_t, Stored>(tally, [&](ptrdiff_t row, auto weights) {
    add_exactly<Value>(numbers_in<Value>(tally, row), tally.count, totals_of<uint64_t>(tally, row),
                       tally.folds_row, weights);
  });
}

// The shift must be near the mean, to keep the squares small. Among numbers of equal weight the
// first one serves. Other weights need `prepare_for`, as the first number may hardly count.
template <class Pack>
struct Spread {
  Pack weight;
  Pack shift;
  Pack linear;
  Pack square;

  static Spread at(const double* totals, size_t plane) {
    const auto of = [&](size_t nth) {
      return load<Pack>(reinterpret_cast<const uint8_t*>(totals + nth * plane));
    };
    return {of(0), of(1), of(2), of(3)};
  }

  void put(double* totals, size_t plane) const {
    size_t nth = 0;
    for (const Pack& field : {weight, shift, linear, square})
      store(reinterpret_cast<uint8_t*>(totals + nth++ * plane), field);
  }

  template <bool SkipsNan, class Weights>
  static Pack weight_of(Pack x, const Weights& weights, size_t i) {
    const Pack one = spread_over<Pack>(1.0);
    return weights.weighted(SkipsNan ? (x == x ? one : Pack{}) : one, i);
  }

  // Moves the shift to `x` if that outweighs all before it, and otherwise to their mean.
  void prepare_for(Pack x, Pack own) {
    const Pack moved = own > weight ? x : (weight == 0 ? shift : shift + linear / weight);
    const Pack step = shift - moved;
    const Pack moved_linear = linear + step * weight;
    square += step * (linear + moved_linear);
    linear = moved_linear;
    shift = moved;
  }

  template <bool SkipsNan, bool MayBeFirst, class Weights>
  void add(Pack x, const Weights& weights, size_t i) {
    const Pack own = weight_of<SkipsNan>(x, weights, i);
    if constexpr (MayBeFirst) shift = weight == 0 ? (own != 0 ? x : shift) : shift;
    const Pack distance = weights.masked(SkipsNan ? (x == x ? x - shift : Pack{}) : x - shift, i);
    const Pack weighted = weights.weighted(distance, i);
    weight += own;
    linear += weighted;
    square += weighted * distance;
  }
};

template <class Value, bool SkipsNan, class Weights>
void prepare_for_heaviest(const uint8_t* from, size_t start, size_t end, const Weights& weights,
                          double* totals, size_t plane) {
  double heaviest = 0;
  double most = 0;
  for (size_t i = start; i < end; ++i) {
    const auto x = load_as<double, double, Value>(from, i);
    if (const double own = Spread<double>::weight_of<SkipsNan>(x, weights, i); own > most) {
      heaviest = x;
      most = own;
      if (std::is_base_of_v<Unweighted, Weights>) break;
    }
  }
  auto spread = Spread<double>::at(totals, plane);
  spread.prepare_for(heaviest, most);
  spread.put(totals, plane);
}

template <class Vector, class Value, bool SkipsNan, class Weights>
void add_spread_row(const Tally& tally, ptrdiff_t row, Weights weights) {
  using Pack = typename Packs<Vector, double>::Pack;
  constexpr size_t kLanes = Packs<Vector, double>::kLanes;
  const uint8_t* from = numbers_in<Value>(tally, row);
  double* totals = totals_of<double>(tally, row);
  const size_t count = tally.count;
  const size_t plane = tally.plane;
  const bool is_uneven = tally.weights != nullptr && !tally.is_mask;
  const auto add_to = [&]<class Some>(Some /*kind*/, double* own, size_t i) {
    auto spread = Spread<Some>::at(own, plane);
    const auto x = load_as<Some, double, Value>(from, i);
    if (is_uneven) spread.prepare_for(x, spread.template weight_of<SkipsNan>(x, weights, i));
    spread.template add<SkipsNan, true>(x, weights, i);
    spread.put(own, plane);
  };
  size_t i = 0;
  if (!tally.folds_row) {
    for (; i + kLanes <= count; i += kLanes) add_to(Pack{}, totals + i, i);
    for (; i < count; ++i) add_to(0.0, totals + i, i);
    return;
  }
  for (; i < count && *totals == 0; ++i) add_to(0.0, totals, i);
  if (count - i >= 2 * kLanes) {
    if (is_uneven) prepare_for_heaviest<Value, SkipsNan>(from, i, count, weights, totals, plane);
    Spread<Pack> one{{}, spread_over<Pack>(totals[plane]), {}, {}};
    Spread<Pack> other = one;
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
      one.template add<SkipsNan, false>(load_as<Pack, double, Value>(from, i), weights, i);
      other.template add<SkipsNan, false>(load_as<Pack, double, Value>(from, i + kLanes), weights,
                                          i + kLanes);
    }
    const auto add_lanes = [](double& total, Pack lanes) {
      double sum = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
      total += sum;
    };
    add_lanes(totals[0], one.weight + other.weight);
    add_lanes(totals[2 * plane], one.linear + other.linear);
    add_lanes(totals[3 * plane], one.square + other.square);
  }
  for (; i < count; ++i) add_to(0.0, totals, i);
}

template <class Vector, class Value, bool SkipsNan>
void add_spreads(const Tally& tally) {
  each_weighted_row<double, double>(tally, [&](ptrdiff_t row, auto weights) {
    add_spread_row<Vector, Value, SkipsNan>(tally, row, weights);
  });
}

// Calls `visit(number)` for every number.
template <class Value, class Visit>
void each_number(const Tally& tally, const Visit& visit) {
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(tally.rows); ++row) {
    const uint8_t* from = numbers_in<Value>(tally, row);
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

template <class Vector, class Value, bool SkipsNan>
void tally_floats(const Tally& tally) {
  using enum Statistic;
  switch (tally.statistic) {
    case sum:
      return add_rows<Vector, FloatSum<sum, SkipsNan>, Value>(tally);
    case weight:
      return SkipsNan ? add_rows<Vector, FloatSum<weight, true>, Value>(tally)
                      : add_weights<Vector, Value>(tally);
    case missing:
      return add_rows<Vector, FloatSum<missing, true>, Value>(tally);
    case spread:
      return add_spreads<Vector, Value, SkipsNan>(tally);
    case bins:
      return count_in_bins(tally);
    default:
      return add_extremes<Vector, Value, SkipsNan>(tally);
  }
}

template <class Vector, class Value>
void tally_integers(const Tally& tally) {
  if (tally.statistic == Statistic::occurrences) {
    if constexpr (sizeof(Value) <= 2) {
      auto* counts = reinterpret_cast<uint64_t*>(tally.totals);
      const uint64_t times = tally.times;
      each_number<std::make_unsigned_t<Value>>(tally, [=](auto bits) { counts[bits] += times; });
    }
  } else if (tally.statistic != Statistic::exact_sum) {
    add_extremes<Vector, Value, false>(tally);
  } else if (tally.weights == nullptr || tally.is_mask) {
    add_exact_sums<Value, uint8_t>(tally);
  } else if constexpr (sizeof(Value) == 8) {
    add_exact_sums<uint64_t, uint64_t>(tally);
  }
}

template <class Vector>
void tally(const Tally& tally) {
  with_type(tally.type, [&]<class Value>(Value) {
    if constexpr (std::is_integral_v<Value>) {
      tally_integers<Vector, Value>(tally);
    } else if (tally.skips_nan) {
      tally_floats<Vector, Value, true>(tally);
    } else {
      tally_floats<Vector, Value, false>(tally);
    }
  });
}

template <class Value, class Bits>
bool has_nan_among(const uint8_t* from, size_t count) {
  Bits found = 0;
  const size_t half = count - count / 2;  // One comparison serves for two numbers.
#pragma GCC unroll 4
  for (size_t i = 0; i < half; ++i) {
    const auto one = load<Value>(from + i * sizeof(Value));
    const auto other = load<Value>(from + (count - half + i) * sizeof(Value));
    found |= __builtin_isunordered(one, other) ? -1 : 0;
  }
  return found != 0;
}

inline bool has_nan(Number type, const uint8_t* from, size_t count) {
  if (type == Number::f4) return has_nan_among<float, int32_t>(from, count);
  return type == Number::f8 && has_nan_among<double, int64_t>(from, count);
}

}  // namespace
}  // namespace fastchunk
// NOLINTEND(misc-redundant-expression)
