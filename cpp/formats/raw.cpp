#include "formats/raw.hpp"

#include <algorithm>

namespace fastchunk {
namespace {

// Memory is used where it lies. Of a file, only what is wanted is read.
class RawDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Block next(Range wanted) override {
    Source& source = request_.source;
    if (source.in_memory()) return {{0, source.size()}, source.load().data()};
    const size_t largest = std::min(tuning().block, source.size());
    const Range range{wanted.begin, std::min(wanted.end, wanted.begin + largest)};
    uint8_t* room = room_for(range, largest);
    source.copy(range.begin, range.size(), room);
    return {range, room};
  }

  size_t granule() const override { return 4 * kKiB; }
};

}  // namespace

std::optional<size_t> stored_size(Source& source, const Options& /*options*/) {
  return source.size();
}

std::unique_ptr<Decoder> open_raw_part(Request request, size_t offset) {
  request.source = request.source.part(offset, request.size);
  return open_as<RawDecoder>(request);
}

const Format kRaw{
    .name = "raw",
    .open = open_as<RawDecoder>,
    .stated_size = stored_size,
    .overhead = 0,
    .divisible = true,
};

}  // namespace fastchunk
