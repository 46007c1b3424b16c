// One LZ4 block: bare, or after its decoded size as numcodecs writes it.
#include <algorithm>

#include "formats/lz4_stream.hpp"

namespace fastchunk {
namespace {

constexpr size_t kSizePrefix = 4;

template <size_t Prefix>
class Lz4Decoder final : public Decoder {
 public:
  explicit Lz4Decoder(const Request& request)
      : Decoder(request),
        stream_({Prefix, request.source.size()}, request.size),
        window_(request) {}

  Block next(Range /*wanted*/) override { return window_.decode(stream_, request_); }
  bool unfinished() const override { return !stream_.finished(); }

 private:
  Lz4Stream stream_;
  Lz4Window window_;
};

std::optional<size_t> stated_size(Source& source, const Options& /*options*/) {
  return source.little<uint32_t>(0);
}

// There is no magic number. The size must be one that LZ4 can reach from this many bytes, and the
// first match, if it comes early, must copy from the first literals.
bool recognises(Source& source) {
  if (source.size() <= kSizePrefix) return false;
  const size_t size = source.little<uint32_t>(0);
  const size_t stored = source.size() - kSizePrefix;
  if (size > 255 * stored || stored > size + size / 255 + 16) return false;

  const Bytes head = source.view(kSizePrefix, std::min(stored, kKiB));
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

}  // namespace

extern const Format kLz4{
    .name = "lz4",
    .open = open_as<Lz4Decoder<kSizePrefix>>,
    .stated_size = stated_size,
    .recognises = recognises,
};

extern const Format kLz4Block{.name = "lz4_block", .open = open_as<Lz4Decoder<0>>};

}  // namespace fastchunk
