#include "kernels/x86.hpp"

namespace fastchunk {
namespace {

struct Avx512 : X86 {
  using Vector = Vector64;

  static Vector pick(const uint8_t* bytes, Vector indices) {
    // The unmasked broadcast trips GCC 12's warning about uninitialised values.
    const __m512i lanes = _mm512_maskz_broadcast_i32x4(0xFFFF, load_lane(bytes));
    return reinterpret_cast<Vector>(_mm512_shuffle_epi8(lanes, reinterpret_cast<__m512i>(indices)));
  }

  static void stream(uint8_t* to, Vector vector) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), reinterpret_cast<__m512i>(vector));
  }
};

}  // namespace

constexpr Kernels kAvx512Kernels = make_kernels<Avx512>("avx512");

}  // namespace fastchunk
