// Undoing byte shuffle, bit shuffle and foreign byte order.
#pragma once

#include "kernels/generic/vector.hpp"

namespace fastchunk {
namespace {

// Calls `step` at multiples of `width`, then once more so as to end exactly at `count`.
// Requires count >= width.
template <class Step>
[[gnu::always_inline]] inline void cover(size_t count, size_t width, const Step& step) {
  for (size_t i = 0; i + width < count; i += width) step(i);
  step(count - width);
}

inline void interleave_scalars(const uint8_t* const* planes, size_t element_size, size_t count,
                               uint8_t* out) {
  for (size_t j = 0; j < element_size; ++j) {
    const uint8_t* plane = planes[j];
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) out[i * element_size + j] = plane[i];
  }
}

template <class Vector, size_t N>
void interleave_vectors(const uint8_t* const* planes, size_t count, uint8_t* out) {
  const uint8_t* from[N];  // a copy, which stores to `out` cannot alias
  for (size_t j = 0; j < N; ++j) from[j] = planes[j];
  cover(count, sizeof(Vector), [&](size_t i) __attribute__((always_inline)) {
    Vector vectors[N];
#pragma GCC unroll 16
    for (size_t j = 0; j < N; ++j) {
      prefetch(from[j] + i, kReadAhead);
      vectors[j] = load<Vector>(from[j] + i);
    }
    store_interleaved(out + i * N, vectors);
  });
}

template <class Vector>
void unshuffle_bytes(const uint8_t* const* planes, size_t element_size, size_t count,
                     uint8_t* out) {
  switch (count >= sizeof(Vector) ? element_size : 0) {
    case 1:
      __builtin_memcpy(out, planes[0], count);
      break;
    case 2:
      interleave_vectors<Vector, 2>(planes, count, out);
      break;
    case 4:
      interleave_vectors<Vector, 4>(planes, count, out);
      break;
    case 8:
      interleave_vectors<Vector, 8>(planes, count, out);
      break;
    case 16:
      interleave_vectors<Vector, 16>(planes, count, out);
      break;
    default:
      interleave_scalars(planes, element_size, count, out);
  }
}

// Transposes the 8 x 8 bit matrices that lie across eight values, one for each byte position,
// by exchanging the off-diagonal quarters of ever smaller squares.
template <class Word>
[[gnu::always_inline]] inline void transpose_bits(Word (&rows)[8]) {
  constexpr uint64_t kLowBits[] = {0, 0x5555555555555555, 0x3333333333333333, 0,
                                   0x0F0F0F0F0F0F0F0F};
#pragma GCC unroll 3
  for (unsigned side = 4; side != 0; side /= 2) {
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; ++i) {
      if ((i & side) != 0) continue;
      const Word difference = ((rows[i] >> side) ^ rows[i + side]) & kLowBits[side];
      rows[i + side] ^= difference;
      rows[i] ^= difference << side;
    }
  }
}

template <class Vector>
void unshuffle_bits(const uint8_t* rows, size_t row_stride, size_t row_size, uint8_t* out) {
  if (row_size < sizeof(Vector)) {
    for (size_t i = 0; i < row_size; ++i) {
      uint64_t bytes[8];
      for (size_t b = 0; b < 8; ++b) bytes[b] = rows[b * row_stride + i];
      transpose_bits(bytes);
      for (size_t b = 0; b < 8; ++b) out[8 * i + b] = static_cast<uint8_t>(bytes[b]);
    }
    return;
  }
  using Words = decltype(as_words(Vector{}));  // few CPUs can shift single bytes
  cover(row_size, sizeof(Vector), [&](size_t i) __attribute__((always_inline)) {
    Words words[8];
    Vector vectors[8];
#pragma GCC unroll 8
    for (size_t b = 0; b < 8; ++b) words[b] = load<Words>(rows + b * row_stride + i);
    transpose_bits(words);
#pragma GCC unroll 8
    for (size_t b = 0; b < 8; ++b) vectors[b] = reinterpret_cast<Vector>(words[b]);
    store_interleaved(out + 8 * i, vectors);
  });
}

template <size_t Unit>
constexpr size_t reversed_units(size_t i, size_t /*width*/) {
  return i ^ (Unit - 1);
}

template <class Vector, size_t Unit>
void swap_units(const uint8_t* from, size_t size, uint8_t* to) {
  constexpr auto kBytes = std::make_index_sequence<sizeof(Vector)>{};
  size_t i = 0;
  for (; i + sizeof(Vector) <= size; i += sizeof(Vector)) {
    const auto vector = load<Vector>(from + i);
    store(to + i, mix<reversed_units<Unit>>(vector, vector, kBytes));
  }
  for (; i < size; ++i) to[i] = from[i ^ (Unit - 1)];
}

template <class Vector>
void swap_bytes(const uint8_t* from, size_t size, size_t unit, uint8_t* to) {
  if (unit == 2) swap_units<Vector, 2>(from, size, to);
  if (unit == 4) swap_units<Vector, 4>(from, size, to);
  if (unit == 8) swap_units<Vector, 8>(from, size, to);
}

}  // namespace
}  // namespace fastchunk
