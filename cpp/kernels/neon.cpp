#include <arm_neon.h>

#include "kernels/generic/table.hpp"

namespace fastchunk {
namespace {

// The generic shuffles compile to NEON's zip instructions. Streaming uses ordinary stores, because
// Arm cores detect when whole cache lines are being overwritten and stop reading them first.
struct Neon : Portable<Vector16> {
  static Vector pick(const uint8_t* bytes, Vector indices) {
    return vqtbl1q_u8(vld1q_u8(bytes), indices);
  }
};

}  // namespace

constexpr Kernels kNeonKernels = make_kernels<Neon>("neon");

}  // namespace fastchunk
