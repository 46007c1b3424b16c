// HDF5's bitshuffle filter, 32008. Whole blocks come first, then one of the remaining eights of
// elements, then the last few elements as they are.
#include <algorithm>

#include "formats/hdf5_blocks.hpp"
#include "formats/lz4_stream.hpp"
#include "formats/raw.hpp"
#include "formats/upstream.hpp"

namespace fastchunk {
namespace {

enum class Inner : uint8_t { none, lz4, zstd };

template <Inner Compressor>
class BitshuffleDecoder final : public Decoder {
 public:
  explicit BitshuffleDecoder(const Request& request)
      : Decoder(request), element_size_(request.options.element_size) {
    if (element_size_ > Block::kLargestElement) {
      unsupported(concatenate("bitshuffle of elements over ", Block::kLargestElement, " bytes"));
    }
    const size_t group = 8 * element_size_;
    block_size_ = Compressor == Inner::none ? request.options.block_elements * element_size_
                                            : Hdf5Blocks::block_size(request_.source);
    if (block_size_ == 0) block_size_ = std::max(16 * group, round_down(8 * kKiB, group));
    if (block_size_ % group != 0 || request.size % element_size_ != 0) {
      damaged(request.size, " bytes in blocks of ", block_size_, " do not fit an elem_size of ",
              element_size_);
    }
    shuffled_size_ = round_down(request.size, group);
  }

  Block next(Range wanted) override {
    Source& source = request_.source;
    if (wanted.begin >= shuffled_size_) {
      const Range rest{shuffled_size_, request_.size};
      const size_t offset = Compressor == Inner::none
                                ? rest.begin
                                : blocks_.end_of(source, divide_up(shuffled_size_, block_size_));
      return {rest, source.view(offset, rest.size()).data()};
    }
    const size_t index = wanted.begin / block_size_;
    const Range range{index * block_size_, std::min((index + 1) * block_size_, shuffled_size_)};
    const Range place = Compressor == Inner::none ? range : blocks_.find(source, index);
    const Bytes stored = source.view(place.begin, place.size());
    return {range, decompress(stored, range.size()), Block::Form::bit_shuffled, element_size_};
  }

  size_t granule() const override { return block_size_; }

 private:
  const uint8_t* decompress(Bytes stored, size_t size) {
    if (Compressor == Inner::none) return stored.data();
    const std::span room(scratch(std::min(block_size_, shuffled_size_)), size);
    if (Compressor == Inner::lz4) {
      decode_lz4(stored, room, request_.kernels);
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

}  // namespace

extern const Format kBitshuffle{
    .name = "bitshuffle",
    .open = open_as<BitshuffleDecoder<Inner::none>>,
    .stated_size = stored_size,
    .overhead = 0,
    .divisible = true,
};

extern const Format kBitshuffleLz4{
    .name = "bitshuffle_lz4",
    .open = open_as<BitshuffleDecoder<Inner::lz4>>,
    .stated_size = Hdf5Blocks::stated_size,
    .divisible = true,
};

extern const Format kBitshuffleZstd{
    .name = "bitshuffle_zstd",
    .open = open_as<BitshuffleDecoder<Inner::zstd>>,
    .stated_size = Hdf5Blocks::stated_size,
    .divisible = true,
};

}  // namespace fastchunk
