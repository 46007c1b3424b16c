#include <arm_neon.h>

#include "kernels/generic/table.hpp"

namespace fastchunk {
namespace {

// The generic shuffles compile to NEON's zips. Stores are ordinary ones, since Arm cores stop
// reading lines that they see being overwritten whole.
struct Neon : Portable<Vector16> {
  static Vector pick(const uint8_t* bytes, Vector indices) {
    return vqtbl1q_u8(vld1q_u8(bytes), indices);
  }
};

}  // namespace

constexpr Kernels kNeonKernels = make_kernels<Neon>("neon");

}  // namespace fastchunk
