#pragma once

#include <immintrin.h>

#include "kernels/generic/table.hpp"

namespace fastchunk {
namespace {

// What AVX2 and AVX-512 share.
struct X86 {
  static __m128i load_lane(const uint8_t* bytes) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
  }

  static void fence() { _mm_sfence(); }

  static uint32_t crc32c(const uint8_t* data, size_t size) {
    uint64_t crc = ~0U;
    for (; size >= 8; data += 8, size -= 8) crc = _mm_crc32_u64(crc, load<uint64_t>(data));
    for (; size != 0; ++data, --size) crc = _mm_crc32_u8(static_cast<uint32_t>(crc), *data);
    return ~static_cast<uint32_t>(crc);
  }
};

}  // namespace
}  // namespace fastchunk
