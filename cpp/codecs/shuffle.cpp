// Byte shuffle of a whole chunk: numcodecs' Shuffle, and HDF5's filter 2.
#include "codecs/raw.hpp"

namespace fastchunk {
namespace {

class ShuffleDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Block next(Range /*wanted*/) override {
    const Bytes stored = decoding_.input.load();
    const Range whole{0, stored.size()};
    const size_t element_size = decoding_.options.element_size;
    if (element_size <= 1 || stored.size() / element_size <= 1) return {whole, stored.data()};
    if (element_size <= Block::kLargestElement) {
      return {whole, stored.data(), Block::Form::byte_shuffled, element_size};
    }
    // Long strings and records have more planes than a Block can hold, so they are unshuffled here.
    uint8_t* room = room_for(whole, whole.size());
    const size_t count = stored.size() / element_size;
    for (size_t i = 0; i < stored.size(); ++i) {
      room[i] = stored[i < count * element_size ? i % element_size * count + i / element_size : i];
    }
    return {whole, room};
  }
};

Bytes encode(const Packing& packing) {
  uint8_t* room = packing.arena.take(packing.size);
  return {Shuffler(packing).view({0, packing.size}, Block::Form::byte_shuffled, room),
          packing.size};
}

}  // namespace

extern const Format kShuffle{
    .name = "shuffle",
    .open = open_as<ShuffleDecoder>,
    .encode = encode,
    .stated_size = stored_size,
    .overhead = 0,
};

}  // namespace fastchunk
