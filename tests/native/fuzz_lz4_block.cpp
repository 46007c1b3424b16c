// Our LZ4 decoder against liblz4: on every instruction set, paused wherever the input says.
#include <lz4.h>

#include "codecs/lz4_stream.hpp"
#include "harness.hpp"

using namespace fastchunk;
using namespace fastchunk::testing;

namespace {

// Whether a block that liblz4 decoded to `size` bytes is valid. liblz4 lets an offset of 0 pass,
// and on its fast path, matches that come too near the end.
bool keeps_the_rules(Bytes block, size_t size) {
  size_t in = 0;
  const auto length = [&](size_t nibble) {
    for (bool more = nibble == 15; more; more = block[in++] == 255) nibble += block[in];
    return nibble;
  };
  for (size_t out = 0;;) {
    const size_t token = block[in++];
    const size_t literals = length(token >> 4);
    in += literals;
    out += literals;
    if (in >= block.size()) return true;
    if (little_endian<uint16_t>(&block[in]) == 0 || out + 12 > size) return false;
    in += 2;
    out += length(token & 15) + 4;
    if (out + 5 > size) return false;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size <= Sample::kHeaderSize) return 0;
  Sample sample({data, size});
  sample.step.format = format_named("lz4_block");
  Buffer expected(sample.size);
  const auto by_liblz4 = [&] {
    return LZ4_decompress_safe(reinterpret_cast<const char*>(sample.stored.data()),
                               reinterpret_cast<char*>(expected.data()), sample.stored.size(),
                               sample.size);
  };
  // Mutations rarely keep the size, so mostly go by the one that liblz4 finds.
  if (const int found = by_liblz4(); found > 0 && data[4] % 8 != 0) sample.size = found;
  const bool valid =
      by_liblz4() == static_cast<int>(sample.size) && keeps_the_rules(sample.stored, sample.size);

  expected.resize(sample.size);
  const Route route = kRoutes[data[3] % kRoutes.size()];
  for (const Kernels* kernels : all_kernels()) {
    const auto found = decode(sample, *kernels, route);
    REQUIRE(valid ? found == part_of(expected, route) : !found);
  }
  if (const auto value = lz4_constant(sample.stored, sample.size)) {
    REQUIRE(valid && expected == Buffer(sample.size, *value));
  }
  return 0;
}
