// gzip and zlib, whose library decodes a whole chunk as one block.
#include "codecs/whole.hpp"

namespace fastchunk {
namespace {

constexpr size_t kMostGrowth = 1032;  // At best, two bits decode to a match of 258 bytes.

bool is_gzip(Input& input) {
  constexpr size_t kEmptyMember = 20;
  constexpr uint32_t kMagicAndReservedFlags = 0xE0FFFFFF;
  return input.size() >= kEmptyMember &&
         (input.little<uint32_t>(0) & kMagicAndReservedFlags) == 0x088B1F;
}

template <auto Compress>
Bytes encode(const Packing& packing) {
  const size_t most = upstream::most_compressed(packing.size);
  uint8_t* out = packing.arena.take(most);
  return {out, Compress(packing.whole(), {out, most}, packing.options.level)};
}

}  // namespace

extern const Format kGzip{
    .name = "gzip",
    .open = open_as<WholeDecoder<upstream::gzip, kMostGrowth>>,
    .encode = encode<upstream::compress_gzip>,
    .recognises = is_gzip,
    .cost = 6,
};

extern const Format kZlib{
    .name = "zlib",
    .open = open_as<WholeDecoder<upstream::zlib, kMostGrowth>>,
    .encode = encode<upstream::compress_zlib>,
    .cost = 6,
};

}  // namespace fastchunk
