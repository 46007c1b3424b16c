// For formats whose decoder takes a whole chunk, and yields it as one block.
#pragma once

#include <algorithm>

#include "codecs/format.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk {

// `MostGrowth` is the format's maximum compression ratio. It limits the scratch memory that is
// allocated for a chunk whose decoded size is unknown.
template <upstream::Decode Decode, size_t MostGrowth>
class WholeDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Block next(Range /*wanted*/) override {
    const Bytes stored = decoding_.input.load();
    const Range most{0, std::min(decoding_.size, stored.size() * MostGrowth)};
    uint8_t* room = room_for(most, most.size());
    const auto size = Decode(stored, {room, most.size()});
    if (!size) decoding_.overflow();
    decoded_ = true;
    return {{0, *size}, room};
  }

  bool unfinished() const override { return !decoded_; }

 private:
  bool decoded_ = false;
};

}  // namespace fastchunk
