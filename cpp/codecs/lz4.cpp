// Formats that are a single LZ4 block, either bare or prefixed with its decoded size as numcodecs
// writes it.
#include <algorithm>

#include "codecs/lz4_stream.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk {
namespace {

constexpr size_t kSizePrefix = 4;

template <size_t Prefix>
class Lz4Decoder final : public Decoder {
 public:
  explicit Lz4Decoder(const Decoding& decoding)
      : Decoder(decoding),
        stream_({Prefix, decoding.input.size()}, decoding.size),
        window_(decoding) {}

  Block next(Range /*wanted*/) override { return window_.decode(stream_, decoding_); }
  bool unfinished() const override { return !stream_.finished(); }

 private:
  Lz4Stream stream_;
  Lz4Window window_;
};

Bytes encode(const Packing& packing) {
  const size_t most = upstream::most_compressed(packing.size);
  uint8_t* out = packing.arena.take(kSizePrefix + most);
  put_little_endian(out, static_cast<uint32_t>(packing.size));
  return {out, kSizePrefix + upstream::compress_lz4(packing.whole(), {out + kSizePrefix, most},
                                                    packing.options.level)};
}

std::optional<size_t> stated_size(Input& input, const Options& /*options*/) {
  return input.little<uint32_t>(0);
}

// True if the chunk looks like numcodecs' LZ4, which has no magic number. The stated size must be
// one that this many stored bytes could decode to. If the first match lies within the first KiB, it
// must also point into the literals before it.
bool recognises(Input& input) {
  if (input.size() <= kSizePrefix) return false;
  const size_t size = input.little<uint32_t>(0);
  const size_t stored = input.size() - kSizePrefix;
  if (size > 255 * stored || stored > size + size / 255 + 16) return false;

  const Bytes head = input.view(kSizePrefix, std::min(stored, kKiB));
  size_t literals = head[0] >> 4;
  size_t at = 1;
  for (bool more = literals == 15; more && at < head.size(); ++at) {
    literals += head[at];
    more = head[at] == 255;
  }
  if (at + literals + 2 > head.size()) return true;
  const size_t offset = little_endian<uint16_t>(&head[at + literals]);
  return offset != 0 && offset <= literals;
}

// True if the first 64 KiB parse as LZ4 sequences whose matches refer only to earlier output. If
// the chunk is no longer than that, its last sequence must also end exactly where the chunk does.
bool resembles_bare_block(Input& input) {
  const Bytes head = input.view(0, std::min(input.size(), 64 * kKiB));
  size_t at = 0;
  const auto length = [&](size_t nibble) {
    for (bool more = nibble == 15; more && at < head.size(); more = head[at++] == 255) {
      nibble += head[at];
    }
    return nibble;
  };
  for (size_t decoded = 0; at < head.size();) {
    const size_t token = head[at++];
    const size_t literals = length(token >> 4);
    at += literals;
    decoded += literals;
    if (at + 2 > head.size()) return at == input.size() || head.size() < input.size();
    const size_t offset = little_endian<uint16_t>(&head[at]);
    if (offset == 0 || offset > decoded) return false;
    at += 2;
    decoded += length(token & 15) + 4;
  }
  return head.size() < input.size();
}

}  // namespace

extern const Format kLz4{
    .name = "lz4",
    .open = open_as<Lz4Decoder<kSizePrefix>>,
    .encode = encode,
    .stated_size = stated_size,
    .recognises = recognises,
};

extern const Format kLz4Block{
    .name = "lz4_block",
    .open = open_as<Lz4Decoder<0>>,
    .resembles = resembles_bare_block,
};

}  // namespace fastchunk
