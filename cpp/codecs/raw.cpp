#include "codecs/raw.hpp"

#include <algorithm>

namespace fastchunk {
namespace {

// Returns in-memory input without copying it. From a file, it reads only the wanted range.
class RawDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Block next(Range wanted) override {
    Input& input = decoding_.input;
    if (input.in_memory()) return {{0, input.size()}, input.load().data()};
    const size_t largest = std::min(tuning().block, input.size());
    const Range range{wanted.begin, std::min(wanted.end, wanted.begin + largest)};
    uint8_t* room = room_for(range, largest);
    input.copy(range.begin, range.size(), room);
    return {range, room};
  }

  size_t granule() const override { return 4 * kKiB; }
};

}  // namespace

std::optional<size_t> stored_size(Input& input, const Options& /*options*/) { return input.size(); }

std::unique_ptr<Decoder> open_raw_part(Decoding decoding, size_t offset) {
  decoding.input = decoding.input.part(offset, decoding.size);
  return open_as<RawDecoder>(decoding);
}

const Format kRaw{
    .name = "raw",
    .open = open_as<RawDecoder>,
    .encode = [](const Packing& packing) { return packing.whole(); },
    .stated_size = stored_size,
    .overhead = 0,
    .divisible = true,
};

}  // namespace fastchunk
