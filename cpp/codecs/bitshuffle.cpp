// HDF5's bitshuffle filter, 32008. Full blocks come first. Then comes a shorter block with a
// multiple of eight elements, and then the last few elements as they are.
#include <algorithm>

#include "codecs/hdf5_blocks.hpp"
#include "codecs/lz4_stream.hpp"
#include "codecs/raw.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk {
namespace {

enum class Inner : uint8_t { none, lz4, zstd };

size_t usual_block_size(size_t element_size) {
  return std::max(128 * element_size, round_down(8 * kKiB, 8 * element_size));
}

template <Inner Compressor>
class BitshuffleDecoder final : public Decoder {
 public:
  explicit BitshuffleDecoder(const Decoding& decoding)
      : Decoder(decoding), element_size_(decoding.options.element_size) {
    if (element_size_ > Block::kLargestElement) {
      unsupported(concatenate("bitshuffle of elements over ", Block::kLargestElement, " bytes"));
    }
    const size_t group = 8 * element_size_;
    block_size_ = Compressor == Inner::none ? decoding.options.block_elements * element_size_
                                            : Hdf5Blocks::block_size(decoding_.input);
    if (block_size_ == 0) block_size_ = usual_block_size(element_size_);
    if (block_size_ % group != 0 || decoding.size % element_size_ != 0) {
      damaged(decoding.size, " bytes in blocks of ", block_size_, " do not fit an elem_size of ",
              element_size_);
    }
    shuffled_size_ = round_down(decoding.size, group);
  }

  Block next(Range wanted) override {
    Input& input = decoding_.input;
    if (wanted.begin >= shuffled_size_) {
      const Range rest{shuffled_size_, decoding_.size};
      const size_t offset = Compressor == Inner::none
                                ? rest.begin
                                : blocks_.end_of(input, divide_up(shuffled_size_, block_size_));
      return {rest, input.view(offset, rest.size()).data()};
    }
    const size_t index = wanted.begin / block_size_;
    const Range range{index * block_size_, std::min((index + 1) * block_size_, shuffled_size_)};
    const Range place = Compressor == Inner::none ? range : blocks_.find(input, index);
    const Bytes stored = input.view(place.begin, place.size());
    return {range, decompress(stored, range.size()), Block::Form::bit_shuffled, element_size_};
  }

  size_t granule() const override { return block_size_; }

 private:
  const uint8_t* decompress(Bytes stored, size_t size) {
    if (Compressor == Inner::none) return stored.data();
    const std::span room(scratch(std::min(block_size_, shuffled_size_)), size);
    if (Compressor == Inner::lz4) {
      decode_lz4(stored, room, decoding_.kernels);
    } else {
      upstream::decode_exactly(upstream::zstd, stored, room);
    }
    return room.data();
  }

  size_t element_size_;
  size_t block_size_;
  size_t shuffled_size_;
  Hdf5Blocks blocks_;
};

template <Inner Compressor>
Bytes encode(const Packing& packing) {
  const Options& options = packing.options;
  const size_t block_size = options.block_elements != 0
                                ? options.block_elements * options.element_size
                                : usual_block_size(options.element_size);
  const size_t shuffled = round_down(packing.size, 8 * options.element_size);
  const Shuffler shuffler(packing);
  uint8_t* room =
      packing.arena.take(Compressor == Inner::none ? packing.size : std::min(block_size, shuffled));
  if (Compressor == Inner::none) {
    for (size_t begin = 0; begin < shuffled; begin += block_size) {
      shuffler.view({begin, std::min(begin + block_size, shuffled)}, Block::Form::bit_shuffled,
                    room + begin);
    }
    packing.copy({shuffled, packing.size}, room + shuffled);
    return {room, packing.size};
  }
  return Hdf5Blocks::encode(
      packing, shuffled, block_size, [&](Range range, std::span<uint8_t> out) {
        const Bytes block(shuffler.view(range, Block::Form::bit_shuffled, room), range.size());
        return Compressor == Inner::lz4 ? upstream::compress_lz4(block, out, 1)
                                        : upstream::compress_zstd(block, out, options.level, false);
      });
}

}  // namespace

extern const Format kBitshuffle{
    .name = "bitshuffle",
    .open = open_as<BitshuffleDecoder<Inner::none>>,
    .encode = encode<Inner::none>,
    .stated_size = stored_size,
    .overhead = 0,
    .divisible = true,
};

extern const Format kBitshuffleLz4{
    .name = "bitshuffle_lz4",
    .open = open_as<BitshuffleDecoder<Inner::lz4>>,
    .encode = encode<Inner::lz4>,
    .stated_size = Hdf5Blocks::stated_size,
    .resembles = Hdf5Blocks::resembles,
    .most_expansion = 2,  // The smallest block has 8 bytes, and is stored in 13.
    .divisible = true,
    .has_linked_blocks = true,
};

extern const Format kBitshuffleZstd{
    .name = "bitshuffle_zstd",
    .open = open_as<BitshuffleDecoder<Inner::zstd>>,
    .encode = encode<Inner::zstd>,
    .stated_size = Hdf5Blocks::stated_size,
    .resembles = Hdf5Blocks::resembles,
    .most_expansion = 3,  // The smallest block has 8 bytes, and is stored in 21.
    .divisible = true,
    .has_linked_blocks = true,
    .cost = 3,
};

}  // namespace fastchunk
