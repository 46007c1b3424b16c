// The running sum that undoes a delta filter.
#pragma once

#include <type_traits>

#include "kernels/generic/vector.hpp"

namespace fastchunk {
namespace {

// Takes the last `Bytes` bytes of a, and then the start of b.
template <size_t Bytes>
constexpr size_t shifted_in(size_t i, size_t width) {
  return width - Bytes + i;
}

// Repeats the last `Bytes` bytes of a.
template <size_t Bytes>
constexpr size_t last_repeated(size_t i, size_t width) {
  return width - Bytes + i % Bytes;
}

template <auto Pattern, class Values>
[[gnu::always_inline]] inline Values mix_values(Values a, Values b) {
  const Vector16 bytes =
      mix<Pattern>(__builtin_bit_cast(Vector16, a), __builtin_bit_cast(Vector16, b),
                   std::make_index_sequence<sizeof a>{});
  return __builtin_bit_cast(Values, bytes);
}

// Adds to each value all those before it. On entry, each already holds the sum of the `Bytes` bytes
// that end with it, and every round doubles that reach.
template <size_t Bytes, class Values>
[[gnu::always_inline]] inline Values sums_within(Values values) {
  if constexpr (Bytes == sizeof values) {
    return values;
  } else {
    return sums_within<2 * Bytes>(values + mix_values<shifted_in<Bytes>>(Values{}, values));
  }
}

// Stores the sums that follow from `sum`, and returns the last. Unsigned integers wrap around, so
// they may be added in any order. Floats are added one by one, because only that rounds as NumPy
// does. The vectors have one lane, since a shift within a lane is one instruction on every CPU.
template <class Value>
Value store_running_sums(const uint8_t* from, size_t count, uint8_t* to, Value sum) {
  const size_t size = count * sizeof(Value);
  size_t i = 0;
  if constexpr (std::is_unsigned_v<Value>) {
    // NOLINTNEXTLINE(modernize-use-using): GCC ignores the size of a dependent type in an alias
    typedef Value Values __attribute__((vector_size(sizeof(Vector16))));
    Values before = Values{} + sum;
    for (; i + sizeof before <= size; i += sizeof before) {
      const Values sums = sums_within<sizeof(Value)>(load<Values>(from + i));
      store(to + i, before + sums);
      before += mix_values<last_repeated<sizeof(Value)>>(sums, sums);
    }
    sum = before[0];
  }
  for (; i < size; i += sizeof(Value)) {
    store(to + i, sum = static_cast<Value>(sum + load<Value>(from + i)));
  }
  return sum;
}

}  // namespace
}  // namespace fastchunk
