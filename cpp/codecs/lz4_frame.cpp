// LZ4 frames, one or several, as the lz4 command and lz4.frame write them.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "codecs/frames.hpp"
#include "codecs/lz4_stream.hpp"

namespace fastchunk {
namespace {

constexpr uint32_t kMagic = 0x184D2204;
constexpr uint32_t kLegacyMagic = 0x184C2102;
constexpr uint32_t kStoredRaw = 0x80000000;
constexpr size_t kWord = 4;  // a magic number, a block's length or a checksum

struct Frame {
  bool independent_blocks = false;
  bool block_checksums = false;
  bool content_checksum = false;
  std::optional<size_t> content_size;
  size_t largest_block = 0;

  // Parses the header at `offset`, and moves `offset` past it.
  Frame(Input& input, size_t& offset) {
    const auto magic = input.little<uint32_t>(offset);
    if (magic == kLegacyMagic) unsupported("the legacy LZ4 frame format");
    if (magic != kMagic) damaged("no frame starts at offset ", offset);
    const auto flags = input.little<uint8_t>(offset + kWord);
    const auto sizing = input.little<uint8_t>(offset + kWord + 1);
    const bool sized = (flags & 0x08) != 0;
    const bool dictionary = (flags & 0x01) != 0;
    const size_t length = 2 + (sized ? 8 : 0) + (dictionary ? 4 : 0);
    const Bytes header = input.view(offset + kWord, length + 1);
    if ((flags & 0xC2) != 0x40 || (sizing & 0xCF) != 0x40 ||
        (XXH32(header.data(), length, 0) >> 8 & 0xFF) != header.back()) {
      damaged("the frame header at offset ", offset, " is invalid");
    }
    if (dictionary) unsupported("an LZ4 frame with a dictionary");
    independent_blocks = (flags & 0x20) != 0;
    block_checksums = (flags & 0x10) != 0;
    content_checksum = (flags & 0x04) != 0;
    // As in liblz4, a size of zero means that it is unknown.
    const uint64_t size = sized ? little_endian<uint64_t>(&header[2]) : 0;
    if (size != 0) content_size = size;
    largest_block = 64 * kKiB << 2 * (sizing >> 4 & 3);
    offset += kWord + header.size();
  }

  size_t span_of_block(uint32_t word) const {
    return kWord + (word & ~kStoredRaw) + (block_checksums ? kWord : 0);
  }
};

class FrameDecoder final : public Decoder {
 public:
  explicit FrameDecoder(const Decoding& decoding) : Decoder(decoding), window_(decoding) {
    decoding_.input.require(0, kWord);
    find_block();
  }

  Block next(Range /*wanted*/) override {
    Block block;
    if (stream_) {
      block = window_.decode(*stream_, decoding_);
      if (stream_->finished()) stream_.reset();
    } else {
      const std::span<uint8_t> room = window_.room(raw_.size());
      decoding_.input.copy(raw_.begin, room.size(), room.data());
      raw_.begin += room.size();
      block = window_.commit(room.size());
    }
    if (frame_ && frame_->content_checksum) XXH32_update(&content_, block.data, block.range.size());
    find_block();
    return block;
  }

  bool unfinished() const override { return frame_.has_value(); }

 private:
  // Advances past frame headers, frame ends and skippable frames to the next block that has data,
  // or to the end of the chunk. Does nothing while the current block is unfinished.
  void find_block() {
    Input& input = decoding_.input;
    while (!stream_ && raw_.size() == 0) {
      if (!frame_) {
        offset_ = skip_skippable(input, offset_);
        if (offset_ == input.size()) return;
        frame_.emplace(input, offset_);
        frame_start_ = window_.position();
        window_.forget_history();
        XXH32_reset(&content_, 0);
      }
      if (const auto word = input.little<uint32_t>(offset_); word != 0) {
        start_block(*frame_, word);
      } else {
        end_frame(*frame_);
        frame_.reset();
      }
    }
  }

  void start_block(const Frame& frame, uint32_t word) {
    Input& input = decoding_.input;
    const Range stored{offset_ + kWord, offset_ + kWord + (word & ~kStoredRaw)};
    if (stored.size() > frame.largest_block) {
      damaged("a block has ", stored.size(), " bytes, expected at most ", frame.largest_block);
    }
    input.require(offset_, frame.span_of_block(word));
    if (frame.block_checksums) {
      const uint8_t* bytes = input.view(stored.begin, stored.size() + kWord).data();
      if (XXH32(bytes, stored.size(), 0) != little_endian<uint32_t>(bytes + stored.size())) {
        damaged("the checksum of the block at offset ", offset_, " does not match");
      }
    }
    offset_ += frame.span_of_block(word);
    if (frame.independent_blocks) window_.forget_history();
    const size_t left = decoding_.size - window_.position();
    if ((word & kStoredRaw) == 0) {
      stream_.emplace(stored, std::min(frame.largest_block, left));
    } else if (stored.size() <= left) {
      raw_ = stored;
    } else {
      decoding_.overflow();
    }
  }

  void end_frame(const Frame& frame) {
    offset_ += kWord;
    const size_t size = window_.position() - frame_start_;
    if (frame.content_size && size != *frame.content_size) {
      damaged("a frame decodes to ", size, " bytes, expected ", *frame.content_size);
    }
    if (frame.content_checksum) {
      if (decoding_.input.little<uint32_t>(offset_) != XXH32_digest(&content_)) {
        damaged("the checksum does not match the frame's ", size, " decoded bytes");
      }
      offset_ += kWord;
    }
  }

  Lz4Window window_;
  size_t offset_ = 0;  // the input offset just after the current block
  std::optional<Frame> frame_;
  size_t frame_start_ = 0;
  XXH32_state_t content_{};
  std::optional<Lz4Stream> stream_;  // the current block if compressed; otherwise see `raw_`
  Range raw_;
};

std::optional<size_t> stated_size(Input& input, const Options& /*options*/) {
  size_t total = 0;
  for (size_t offset = 0; (offset = skip_skippable(input, offset)) < input.size();) {
    const Frame frame(input, offset);
    if (!frame.content_size) return std::nullopt;
    if (__builtin_add_overflow(total, *frame.content_size, &total)) return SIZE_MAX;
    while (const auto word = input.little<uint32_t>(offset)) offset += frame.span_of_block(word);
    offset += frame.content_checksum ? 2 * kWord : kWord;
    input.require(offset, 0);
  }
  return total;
}

bool recognises(Input& input) {
  return first_frame_is(input, kMagic) || first_frame_is(input, kLegacyMagic);
}

}  // namespace

extern const Format kLz4Frame{
    .name = "lz4_frame",
    .open = open_as<FrameDecoder>,
    .stated_size = stated_size,
    .recognises = recognises,
    .most_expansion = 9,  // A one-byte block may have a four-byte length and a four-byte checksum.
};

}  // namespace fastchunk
