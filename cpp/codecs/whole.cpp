// zstd, gzip and zlib, whose libraries decode a whole chunk as one block.
#include "codecs/whole.hpp"

#include "codecs/frames.hpp"

namespace fastchunk {
namespace {

constexpr size_t kDeflateGrowth = 1032;       // 258 bytes from two bits
constexpr size_t kZstdGrowth = 2 * kMiB / 4;  // the longest run that a 4-byte block can state

std::optional<size_t> zstd_size(Input& input, const Options& /*options*/) {
  return upstream::zstd_stated_size(input.load());
}

bool is_zstd(Input& input) { return first_frame_is(input, 0xFD2FB528); }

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
  if constexpr (std::is_invocable_v<decltype(Compress), Bytes, std::span<uint8_t>, int>) {
    return {out, Compress(packing.whole(), {out, most}, packing.options.level)};
  } else {
    return {out, Compress(packing.whole(), {out, most}, packing.options.level,
                          packing.options.content_checksum)};
  }
}

}  // namespace

extern const Format kZstd{
    .name = "zstd",
    .open = open_as<WholeDecoder<upstream::zstd, kZstdGrowth>>,
    .encode = encode<upstream::compress_zstd>,
    .stated_size = zstd_size,
    .recognises = is_zstd,
};

extern const Format kGzip{
    .name = "gzip",
    .open = open_as<WholeDecoder<upstream::gzip, kDeflateGrowth>>,
    .encode = encode<upstream::compress_gzip>,
    .recognises = is_gzip,
};

extern const Format kZlib{
    .name = "zlib",
    .open = open_as<WholeDecoder<upstream::zlib, kDeflateGrowth>>,
    .encode = encode<upstream::compress_zlib>,
};

}  // namespace fastchunk
