// The zstd format. A chunk of over 128 KiB that is one frame and states its size, as is usual, is
// decoded block by block, so that each block is scattered while it is in cache. Decoding then stops
// after the last wanted block, unless the frame has a checksum to verify. Any other chunk is
// decoded whole.
#include <utility>

#include "codecs/frames.hpp"
#include "codecs/whole.hpp"

namespace fastchunk {
namespace {

constexpr size_t kMostGrowth = 2 * kMiB / 4;  // the longest run that a 4-byte block can state
constexpr size_t kLargestBlock = 128 * kKiB;

class FrameDecoder final : public Decoder {
 public:
  explicit FrameDecoder(const Decoding& decoding)
      : Decoder(decoding),
        // The room holds the whole chunk, because a match may reach back to its start.
        room_(room_for({0, decoding.size}, decoding.size)),
        frame_(decoding_.input.load(), {room_, decoding.size}) {}

  Block next(Range /*wanted*/) override {
    const size_t begin = std::exchange(position_, frame_.decode_block());
    return {{begin, position_}, room_ + begin};
  }

  bool unfinished() const override { return frame_.has_checksum() && position_ < decoding_.size; }
  bool can_go_on() const override { return true; }

 private:
  uint8_t* room_;
  upstream::ZstdFrame frame_;
  size_t position_ = 0;
};

std::unique_ptr<Decoder> open(const Decoding& given) {
  Decoding decoding = given;
  const Bytes stored = decoding.input.load();
  const bool by_blocks = decoding.size > kLargestBlock &&
                         decoding.size <= stored.size() * kMostGrowth &&
                         upstream::ZstdFrame::is_all_of(stored, decoding.size);
  return by_blocks ? open_as<FrameDecoder>(decoding)
                   : open_as<WholeDecoder<upstream::zstd, kMostGrowth>>(decoding);
}

std::optional<size_t> stated_size(Input& input, const Options& /*options*/) {
  return upstream::zstd_stated_size(input.load());
}

Bytes encode(const Packing& packing) {
  const size_t most = upstream::most_compressed(packing.size);
  uint8_t* out = packing.arena.take(most);
  return {out, upstream::compress_zstd(packing.whole(), {out, most}, packing.options.level,
                                       packing.options.content_checksum)};
}

}  // namespace

extern const Format kZstd{
    .name = "zstd",
    .open = open,
    .encode = encode,
    .stated_size = stated_size,
    .recognises = [](Input& input) { return first_frame_is(input, 0xFD2FB528); },
    .cost = 3,
};

}  // namespace fastchunk
