// Casts and arithmetic on numbers. These are plain loops, which the compiler vectorises.
#pragma once

#include <limits>
#include <type_traits>

#include "kernels/generic/running_sum.hpp"
#include "kernels/generic/vector.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {
namespace {

template <class From, class Function>
[[gnu::always_inline]] inline void map(const uint8_t* __restrict from, size_t count,
                                       uint8_t* __restrict to, const Function& function) {
  for (size_t i = 0; i < count; ++i) {
    const auto value = function(load<From>(from + i * sizeof(From)));
    store(to + i * sizeof value, value);
  }
}

template <class To, class From>
[[gnu::always_inline]] inline To same_bits(From value) {
  return __builtin_bit_cast(To, value);
}

template <class Value>
Value operand(uint64_t bits) {
  return load<Value>(reinterpret_cast<const uint8_t*>(&bits));
}

// Calls `visit(Value{})` with the C++ type of an integer, a float32 or a float64.
template <class Visit>
void with_type(Number type, const Visit& visit) {
  switch (type) {
      // clang-format off
    case Number::i1: return visit(int8_t{});
    case Number::i2: return visit(int16_t{});
    case Number::i4: return visit(int32_t{});
    case Number::i8: return visit(int64_t{});
    case Number::u1: return visit(uint8_t{});
    case Number::u2: return visit(uint16_t{});
    case Number::u4: return visit(uint32_t{});
    case Number::u8: return visit(uint64_t{});
    case Number::f4: return visit(float{});
    case Number::f8: return visit(double{});
    default: return;
      // clang-format on
  }
}

template <class Integer>
constexpr Integer kLeast = std::numeric_limits<Integer>::min();
template <class Number>
constexpr Number kMost = std::numeric_limits<Number>::max();

// Truncates a float to an integer. For a value that is out of range, which is undefined behaviour
// in C, this returns what the CPU's own instruction does, and so matches NumPy and HDF5.
template <class Integer, class Float>
[[gnu::always_inline]] inline Integer as_cpu_truncates(Float value) {
  constexpr auto kLow = static_cast<Float>(kLeast<Integer>);
#ifdef __aarch64__
  if (value != value) return 0;
  if (value >= static_cast<Float>(kMost<Integer>)) return kMost<Integer>;
  return static_cast<Integer>(value >= kLow ? value : kLow);
#else
  if constexpr (std::is_same_v<Integer, uint32_t>) {
    return static_cast<uint32_t>(as_cpu_truncates<int64_t>(value));
  } else if constexpr (std::is_same_v<Integer, uint64_t>) {
    constexpr Float kHalf = 0x1p63;
    const auto low = static_cast<uint64_t>(as_cpu_truncates<int64_t>(value));
    return value >= kHalf ? as_cpu_truncates<int64_t>(value - kHalf) ^ uint64_t { 1 } << 63 : low;
  } else {
    return static_cast<Integer>(__builtin_fabs(value) < -kLow ? value : kLow);
  }
#endif
}

template <class To, class From>
[[gnu::always_inline]] inline To cast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return static_cast<To>(
        as_cpu_truncates<std::conditional_t<sizeof(To) < 4, int32_t, To>>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Converts a float as HDF5 does. A value that is out of range is clamped if `To` is an integer, and
// becomes an infinity if `To` is a float.
template <class To, class From>
[[gnu::always_inline]] inline To saturate(From value) {
  constexpr bool kToFloat = std::is_floating_point_v<To>;
  constexpr To kLow = kToFloat ? -kMost<To> : kLeast<To>;
  constexpr To kInfinity = std::numeric_limits<To>::infinity();
  const To inside = cast<To>(value);
  const To above =
      value > static_cast<From>(kMost<To>) ? (kToFloat ? kInfinity : kMost<To>) : inside;
  return value < static_cast<From>(kLow) ? (kToFloat ? -kInfinity : kLow) : above;
}

[[gnu::always_inline]] inline float float_of_half(uint16_t half) {
  const uint32_t shifted = (half & 0x7FFFU) << 13;
  // Adding to the exponent, then subtracting the implicit one, normalises a subnormal.
  const auto subnormal = same_bits<uint32_t>(same_bits<float>(shifted + (113U << 23)) - 0x1p-14F);
  const uint32_t normal = shifted + (shifted >= 0x7C00U << 13 ? 224U << 23 : 112U << 23);
  return same_bits<float>((shifted < 0x0400U << 13 ? subnormal : normal) | (half & 0x8000U) << 16);
}

[[gnu::always_inline]] inline uint16_t half_of_float(float value) {
  const uint32_t bits = same_bits<uint32_t>(value) & 0x7FFFFFFF;
  // Adding 0.5 leaves the rounded subnormal in the lowest bits.
  const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(bits) + 0.5F) - (126U << 23);
  const uint32_t normal = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  const uint32_t payload = bits >> 13 & 0x3FF;
  const uint32_t beyond = 0x7C00 | (bits > 0x7F800000 ? (payload != 0 ? payload : 1) : 0);
  const uint32_t half = bits >= 143U << 23 ? beyond : bits < 113U << 23 ? subnormal : normal;
  return static_cast<uint16_t>(half | (same_bits<uint32_t>(value) >> 16 & 0x8000));
}

// Converts a double to float16 by way of float32. The first step rounds to odd, which prevents
// double-rounding errors at ties.
[[gnu::always_inline]] inline uint16_t half_of_double(double value) {
  constexpr uint64_t kLost = (uint64_t{1} << 29) - 1;
  const auto bits = same_bits<uint64_t>(value);
  const uint64_t odd = (bits | ((bits & kLost) + kLost)) & ~kLost;
  return half_of_float(static_cast<float>(same_bits<double>(odd)));
}

template <class From>
void cast_from(const Arithmetic& step, const uint8_t* from, size_t count, uint8_t* to) {
  if (step.to == Number::b1) {
    return map<From>(from, count, to, [](From value) { return uint8_t{value != 0}; });
  }
  if constexpr (std::is_same_v<From, float>) {
    if (step.to == Number::f2) return map<float>(from, count, to, half_of_float);
  } else if constexpr (std::is_same_v<From, double>) {
    if (step.to == Number::f2) return map<double>(from, count, to, half_of_double);
  }
  with_type(step.to, [&]<class To>(To) {
    if constexpr (std::is_floating_point_v<From> &&
                  (std::is_integral_v<To> || sizeof(To) < sizeof(From))) {
      if (step.kind == Arithmetic::Kind::saturate) {
        return map<From>(from, count, to, [](From value) { return saturate<To>(value); });
      }
    }
    map<From>(from, count, to, [](From value) { return cast<To>(value); });
  });
}

template <class Value>
void accumulate(const uint8_t* from, size_t count, uint8_t* to, uint64_t& total) {
  const Value sum = store_running_sums(from, count, to, operand<Value>(total));
  store(reinterpret_cast<uint8_t*>(&total), sum);
}

template <class From, class To>
void unpack_as(const Arithmetic& step, const uint8_t* from, size_t count, uint8_t* to) {
  const auto mark = operand<To>(step.first);
  const auto missing = operand<To>(step.second);
  const auto scale = operand<To>(step.scale);
  const auto offset = operand<To>(step.offset);
  map<From>(from, count, to, [=](From stored) {
    const auto x = static_cast<To>(stored);
    return (x == mark ? missing : x) * scale + offset;
  });
}

template <class Value>
void calculate_in(const Arithmetic& step, const uint8_t* from, size_t count, uint8_t* to,
                  uint64_t& total) {
  using enum Arithmetic::Kind;
  const auto a = operand<Value>(step.first);
  const auto b = operand<Value>(step.second);
  const auto each = [&](auto function) { map<Value>(from, count, to, function); };
  if (step.kind == cast || step.kind == saturate) return cast_from<Value>(step, from, count, to);
  if (step.kind == replace) return each([=](Value x) { return x == a ? b : x; });
  if constexpr (std::is_integral_v<Value>) {
    if (step.kind == unpack && step.to == Number::f4)
      unpack_as<Value, float>(step, from, count, to);
    if (step.kind == unpack && step.to == Number::f8)
      unpack_as<Value, double>(step, from, count, to);
    if (step.kind == clamp) each([=](Value x) { return x < a ? a : x > b ? b : x; });
    if (step.kind == running_sum) accumulate<std::make_unsigned_t<Value>>(from, count, to, total);
  } else {
    if (step.kind == add) each([=](Value x) { return x + a; });
    if (step.kind == multiply) each([=](Value x) { return x * a; });
    if (step.kind == divide) each([=](Value x) { return x / a; });
    if (step.kind == running_sum) accumulate<Value>(from, count, to, total);
  }
}

inline void calculate(const Arithmetic& step, const uint8_t* from, size_t count, uint8_t* to,
                      uint64_t& total) {
  if (step.from == Number::f2) return map<uint16_t>(from, count, to, float_of_half);
  with_type(step.from,
            [&]<class Value>(Value) { calculate_in<Value>(step, from, count, to, total); });
}

}  // namespace
}  // namespace fastchunk
