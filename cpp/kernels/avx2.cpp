#include "kernels/x86.hpp"

namespace fastchunk {
namespace {

struct Avx2 : X86 {
  using Vector = Vector32;

  static Vector pick(const uint8_t* bytes, Vector indices) {
    const __m256i lanes = _mm256_broadcastsi128_si256(load_lane(bytes));
    return reinterpret_cast<Vector>(_mm256_shuffle_epi8(lanes, reinterpret_cast<__m256i>(indices)));
  }

  static void stream(uint8_t* to, Vector vector) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), reinterpret_cast<__m256i>(vector));
  }
};

}  // namespace

constexpr Kernels kAvx2Kernels = make_kernels<Avx2>("avx2");

}  // namespace fastchunk
