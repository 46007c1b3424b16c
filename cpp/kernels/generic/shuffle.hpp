// Byte shuffle and bit shuffle: the mirror of unshuffle.hpp.
#pragma once

#include "kernels/generic/unshuffle.hpp"

namespace fastchunk {
namespace {

template <class Vector, size_t N>
void deinterleave_vectors(const uint8_t* from, size_t count, uint8_t* planes, size_t stride) {
  cover(count, sizeof(Vector), [&](size_t i) __attribute__((always_inline)) {
    Vector vectors[N];
    load_deinterleaved(from + i * N, vectors);
#pragma GCC unroll 16
    for (size_t j = 0; j < N; ++j) store(planes + j * stride + i, vectors[j]);
  });
}

template <class Vector>
void shuffle_bytes(const uint8_t* from, size_t element_size, size_t count, uint8_t* planes,
                   size_t stride) {
  switch (count >= sizeof(Vector) ? element_size : 0) {
    case 1:
      __builtin_memcpy(planes, from, count);
      break;
    case 2:
      return deinterleave_vectors<Vector, 2>(from, count, planes, stride);
    case 4:
      return deinterleave_vectors<Vector, 4>(from, count, planes, stride);
    case 8:
      return deinterleave_vectors<Vector, 8>(from, count, planes, stride);
    case 16:
      return deinterleave_vectors<Vector, 16>(from, count, planes, stride);
    default:
      for (size_t j = 0; j < element_size; ++j) {
        for (size_t i = 0; i < count; ++i) planes[j * stride + i] = from[i * element_size + j];
      }
  }
}

template <class Vector>
void shuffle_bits(const uint8_t* from, size_t row_size, uint8_t* rows, size_t row_stride) {
  if (row_size < sizeof(Vector)) {
    for (size_t i = 0; i < row_size; ++i) {
      uint64_t bytes[8];
      for (size_t b = 0; b < 8; ++b) bytes[b] = from[8 * i + b];
      transpose_bits(bytes);
      for (size_t b = 0; b < 8; ++b) rows[b * row_stride + i] = static_cast<uint8_t>(bytes[b]);
    }
    return;
  }
  using Words = decltype(as_words(Vector{}));
  cover(row_size, sizeof(Vector), [&](size_t i) __attribute__((always_inline)) {
    Vector vectors[8];
    Words words[8];
    load_deinterleaved(from + 8 * i, vectors);
#pragma GCC unroll 8
    for (size_t b = 0; b < 8; ++b) words[b] = reinterpret_cast<Words>(vectors[b]);
    transpose_bits(words);
#pragma GCC unroll 8
    for (size_t b = 0; b < 8; ++b) store(rows + b * row_stride + i, words[b]);
  });
}

}  // namespace
}  // namespace fastchunk
