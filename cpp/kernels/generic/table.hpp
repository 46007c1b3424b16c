#pragma once

#include "kernels/generic/hops.hpp"
#include "kernels/generic/lz4.hpp"
#include "kernels/generic/numbers.hpp"
#include "kernels/generic/rows.hpp"
#include "kernels/generic/shuffle.hpp"
#include "kernels/generic/tally.hpp"
#include "kernels/generic/unshuffle.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {
namespace {

template <class Isa>
constexpr Kernels make_kernels(const char* name) {
  using Vector = typename Isa::Vector;
  return {
      .name = name,
      .decode_lz4 = decode_lz4<Isa>,
      .unshuffle_bytes = unshuffle_bytes<Vector>,
      .unshuffle_bits = unshuffle_bits<Vector>,
      .shuffle_bytes = shuffle_bytes<Vector>,
      .shuffle_bits = shuffle_bits<Vector>,
      .copy_rows = copy_rows<Vector>,
      .stream_rows = stream_rows<Isa>,
      .finish_streaming = Isa::fence,
      .fetch_rows = fetch_rows<Vector>,
      .copy_hops = copy_hops<Isa>,
      .calculate = calculate,
      .tally = tally<Vector>,
      .has_nan = has_nan,
      .swap_bytes = swap_bytes<Vector>,
      .crc32c = Isa::crc32c,
  };
}

// Portable versions of an instruction set's operations, for any vector width. An instruction set
// can override those that it does faster.
template <class VectorType>
struct Portable {
  using Vector = VectorType;

  static Vector pick(const uint8_t* bytes, Vector indices) {
    Vector picked{};
    for (size_t i = 0; i < sizeof picked; ++i) picked[i] = bytes[indices[i]];
    return picked;
  }
  static void stream(uint8_t* to, Vector vector) { store(to, vector); }
  static void fence() {}
  static constexpr auto crc32c = portable_crc32c;
};

}  // namespace
}  // namespace fastchunk
