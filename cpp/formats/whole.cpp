// zstd, gzip and zlib, whose libraries decode a whole chunk as one block.
#include <algorithm>

#include "formats/format.hpp"
#include "formats/frames.hpp"
#include "formats/upstream.hpp"

namespace fastchunk {
namespace {

// `MostGrowth` is the format's highest ratio, which bounds the scratch for a chunk of unknown size.
template <upstream::Decode Decode, size_t MostGrowth>
class WholeDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Block next(Range /*wanted*/) override {
    const Bytes stored = request_.source.load();
    const Range most{0, std::min(request_.size, stored.size() * MostGrowth)};
    uint8_t* room = room_for(most, most.size());
    const auto size = Decode(stored, {room, most.size()});
    if (!size) request_.overflow();
    decoded_ = true;
    return {{0, *size}, room};
  }

  bool unfinished() const override { return !decoded_; }

 private:
  bool decoded_ = false;
};

constexpr size_t kDeflateGrowth = 1032;       // 258 bytes from two bits
constexpr size_t kZstdGrowth = 2 * kMiB / 4;  // the longest run that a 4-byte block can state

std::optional<size_t> zstd_size(Source& source, const Options& /*options*/) {
  return upstream::zstd_stated_size(source.load());
}

bool is_zstd(Source& source) { return first_frame_is(source, 0xFD2FB528); }

bool is_gzip(Source& source) {
  constexpr size_t kEmptyMember = 20;
  constexpr uint32_t kMagicAndReservedFlags = 0xE0FFFFFF;
  return source.size() >= kEmptyMember &&
         (source.little<uint32_t>(0) & kMagicAndReservedFlags) == 0x088B1F;
}

}  // namespace

extern const Format kZstd{
    .name = "zstd",
    .open = open_as<WholeDecoder<upstream::zstd, kZstdGrowth>>,
    .stated_size = zstd_size,
    .recognises = is_zstd,
};

extern const Format kGzip{
    .name = "gzip",
    .open = open_as<WholeDecoder<upstream::gzip, kDeflateGrowth>>,
    .recognises = is_gzip,
};

extern const Format kZlib{
    .name = "zlib",
    .open = open_as<WholeDecoder<upstream::zlib, kDeflateGrowth>>,
};

}  // namespace fastchunk
