// The vector operations that the kernels are written in.
//
// The files in this folder are compiled once for each instruction set. All that they define has
// internal linkage, and they call no standard templates, so that the linker can never pick a copy
// built for one CPU to run on another. An instruction set is a struct with:
//
//   Vector                       16, 32 or 64 bytes, made of 16-byte lanes
//   pick(bytes, indices)         result[i] = bytes[indices[i]], for 16 bytes in memory
//   stream(to, vector), fence()  an aligned non-temporal store, and the fence for such stores
//   crc32c(data, size)
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace fastchunk {
namespace {

using Vector16 = uint8_t __attribute__((vector_size(16)));
using Vector32 = uint8_t __attribute__((vector_size(32)));
using Vector64 = uint8_t __attribute__((vector_size(64)));

// Returns a vector of 64-bit words that has the same width. It is only for use in decltype.
template <class Vector>
auto as_words(Vector /*bytes*/) {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores a dependent size in an alias
  typedef uint64_t Words __attribute__((vector_size(sizeof(Vector))));
  return Words{};
}

template <class Value>
[[gnu::always_inline]] inline Value load(const uint8_t* from) {
  Value value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Value>
[[gnu::always_inline]] inline void store(uint8_t* to, Value value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class Value>
[[gnu::always_inline]] inline void copy(uint8_t* to, const uint8_t* from) {
  store(to, load<Value>(from));
}

// How many bytes ahead to prefetch the input. Stored bytes are usually not in cache, and the CPU's
// own prefetcher stops at the end of each page.
constexpr ptrdiff_t kReadAhead = 2048;

// Prefetches `base + offset`. This is only a hint to the CPU, so the address may be out of bounds
// or even unmapped.
template <bool ForWriting = false>
[[gnu::always_inline]] inline void prefetch(const uint8_t* base, ptrdiff_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset;
  __builtin_prefetch(reinterpret_cast<void*>(address), ForWriting);  // NOLINT(*-no-int-to-ptr)
}

// Returns a vector whose byte i is byte `Pattern(i, width)` of `a` followed by `b`. Compilers turn
// this into one instruction if the instruction set has a matching shuffle.
template <auto Pattern, class Vector, size_t... I>
[[gnu::always_inline]] inline Vector mix(Vector a, Vector b, std::index_sequence<I...> /*bytes*/) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern(I, sizeof a)...);
#else
  constexpr Vector kIndices{static_cast<uint8_t>(Pattern(I, sizeof a))...};
  return __builtin_shuffle(a, b, kIndices);
#endif
}

// Alternates bytes of a and b, from the low (0) or high (1) half of each lane.
template <size_t Half>
constexpr size_t zipped_bytes(size_t i, size_t width) {
  return i % 2 * width + i / 16 * 16 + Half * 8 + i % 16 / 2;
}

// Picks the even (0) or odd (1) lanes of a, then those of b.
template <size_t Parity>
constexpr size_t unzipped_lanes(size_t i, size_t /*width*/) {
  return (i / 16 * 2 + Parity) * 16 + i % 16;
}

// Undoes `unzipped_lanes`: it alternates lanes of a and b, from their first (0) or second (1) half.
template <size_t Half>
constexpr size_t zipped_lanes(size_t i, size_t width) {
  const size_t lane = (Half * width + i) / 16;
  return lane % 2 * width + lane / 2 * 16 + i % 16;
}

// Zips each vector of the first half with its partner in the second.
template <auto Low, auto High, size_t N, class Vector>
[[gnu::always_inline]] inline void zip_halves(Vector (&vectors)[N]) {
  constexpr auto kBytes = std::make_index_sequence<sizeof(Vector)>{};
  Vector next[N];
#pragma GCC unroll 8
  for (size_t j = 0; j < N / 2; ++j) {
    next[2 * j] = mix<Low>(vectors[j], vectors[j + N / 2], kBytes);
    next[2 * j + 1] = mix<High>(vectors[j], vectors[j + N / 2], kBytes);
  }
#pragma GCC unroll 16
  for (size_t j = 0; j < N; ++j) vectors[j] = next[j];
}

// Loads vectors[j][i] = from[i * N + j], the inverse of `store_interleaved`. The lanes are first
// put in order. Each of four rounds of zips then rotates the bits of a byte's position by one,
// which completes the rotation that `store_interleaved` starts.
template <size_t N, class Vector>
[[gnu::always_inline]] inline void load_deinterleaved(const uint8_t* from, Vector (&vectors)[N]) {
#pragma GCC unroll 16
  for (size_t j = 0; j < N; ++j) vectors[j] = load<Vector>(from + j * sizeof(Vector));
#pragma GCC unroll 2
  for (size_t lanes = 1; lanes < sizeof(Vector) / 16; lanes *= 2) {
    zip_halves<zipped_lanes<0>, zipped_lanes<1>>(vectors);
  }
#pragma GCC unroll 4
  for (size_t round = 0; round < 4; ++round) zip_halves<zipped_bytes<0>, zipped_bytes<1>>(vectors);
}

// Stores out[i * N + j] = vectors[j][i]. Each round of zips rotates the bits of a byte's position
// within its lane by one; the rounds of unzips then put the lanes in order.
template <size_t N, class Vector>
[[gnu::always_inline]] inline void store_interleaved(uint8_t* out, Vector (&vectors)[N]) {
  constexpr auto kBytes = std::make_index_sequence<sizeof(Vector)>{};
  Vector next[N];
#pragma GCC unroll 4
  for (size_t round = 1; round < N; round *= 2) {
    zip_halves<zipped_bytes<0>, zipped_bytes<1>>(vectors);
  }
#pragma GCC unroll 2
  for (size_t lanes = 1; lanes < sizeof(Vector) / 16; lanes *= 2) {
#pragma GCC unroll 8
    for (size_t j = 0; j < N / 2; ++j) {
      next[j] = mix<unzipped_lanes<0>>(vectors[2 * j], vectors[2 * j + 1], kBytes);
      next[j + N / 2] = mix<unzipped_lanes<1>>(vectors[2 * j], vectors[2 * j + 1], kBytes);
    }
#pragma GCC unroll 16
    for (size_t j = 0; j < N; ++j) vectors[j] = next[j];
  }
#pragma GCC unroll 16
  for (size_t j = 0; j < N; ++j) store(out + j * sizeof(Vector), vectors[j]);
}

}  // namespace
}  // namespace fastchunk
