// What the native checks and the fuzzers share.
#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <vector>

#include "read/job.hpp"

#define REQUIRE(condition)                                                         \
  do {                                                                             \
    if (!(condition)) {                                                            \
      std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      std::abort();                                                                \
    }                                                                              \
  } while (false)

namespace fastchunk::testing {

using Buffer = std::vector<uint8_t>;

// Those that the CPU can run, then AVX-512's algorithms, at its width, in portable instructions.
// FASTCHUNK_ISA narrows them to one.
const std::vector<const Kernels*>& all_kernels();

// All of an array of this shape.
Selection whole(const std::vector<int64_t>& shape);

// A sample, or a fuzzer's input: this header, then a stored chunk. See samples.py.
struct Sample {
  static constexpr size_t kHeaderSize = 6;
  static constexpr size_t kLargest = 256 * kKiB;
  explicit Sample(Bytes input);

  size_t size;  // decoded
  Step step;
  size_t pause;  // the block size, so where decoders pause
  Bytes stored;
};

// Ways through the engine. Some select only part of the chunk.
enum class Route : uint8_t { in_place, through_scratch, from_file, from_the_middle, in_a_chain };
inline constexpr std::array kRoutes{Route::in_place, Route::through_scratch, Route::from_file,
                                    Route::from_the_middle, Route::in_a_chain};

// What the route selects of the decoded bytes, or nothing if the chunk is refused.
std::optional<Buffer> decode(const Sample& sample, const Kernels& kernels, Route route);

// What the route selects of `whole`.
Buffer part_of(Bytes whole, Route route);

}  // namespace fastchunk::testing
