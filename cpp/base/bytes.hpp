// Views of bytes, and the integers stored in them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace fastchunk {

static_assert(std::endian::native == std::endian::little && sizeof(size_t) == 8,
              "fastchunk needs a 64-bit little-endian CPU");

using Bytes = std::span<const uint8_t>;

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kHugePage = 2 * kMiB;
#ifdef __aarch64__
// Apple's CPUs have lines of this size, and most other Arm CPUs have 64 bytes.
inline constexpr size_t kCacheLine = 128;
#else
inline constexpr size_t kCacheLine = 64;
#endif

// The byte offsets [begin, end).
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

template <class Integer>
Integer little_endian(const uint8_t* bytes) {
  Integer value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class Integer>
Integer big_endian(const uint8_t* bytes) {
  Integer value = 0;
  for (size_t i = 0; i < sizeof value; ++i) value = value << 8 | bytes[i];
  return value;
}

template <class Integer>
void put_little_endian(uint8_t* bytes, Integer value) {
  std::memcpy(bytes, &value, sizeof value);
}

template <class Integer>
void put_big_endian(uint8_t* bytes, Integer value) {
  for (size_t i = sizeof value; i-- > 0; value >>= 8) bytes[i] = static_cast<uint8_t>(value);
}

constexpr size_t divide_up(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return divide_up(value, unit) * unit; }
constexpr size_t round_down(size_t value, size_t unit) { return value - value % unit; }

constexpr size_t saturating_product(size_t a, size_t b) {
  size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

}  // namespace fastchunk
