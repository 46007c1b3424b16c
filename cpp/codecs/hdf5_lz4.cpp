// HDF5's LZ4 filter, 32004. Each block is decoded incrementally, because by default a single block
// holds the whole chunk.
#include <algorithm>

#include "codecs/hdf5_blocks.hpp"
#include "codecs/lz4_stream.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk {
namespace {

class Hdf5Lz4Decoder final : public Decoder {
 public:
  explicit Hdf5Lz4Decoder(const Decoding& decoding)
      : Decoder(decoding),
        block_size_(std::min(Hdf5Blocks::block_size(decoding_.input), decoding.size)),
        window_(decoding) {
    if (block_size_ == 0 && decoding.size != 0) damaged("the header has a block size of 0");
  }

  Block next(Range wanted) override {
    if (!stream_ && wanted.begin >= block_.end) start_block(wanted.begin / block_size_);
    if (stream_) {
      const Block block = window_.decode(*stream_, decoding_);
      if (stream_->finished()) {
        stream_->require_size(block_.size());
        stream_.reset();
      }
      return block;
    }
    window_.seek(wanted.begin);
    const std::span<uint8_t> room = window_.room(std::min(wanted.end, block_.end) - wanted.begin);
    decoding_.input.copy(stored_.begin + (wanted.begin - block_.begin), room.size(), room.data());
    return window_.commit(room.size());
  }

  bool unfinished() const override { return stream_.has_value(); }
  size_t granule() const override { return std::max<size_t>(block_size_, 1); }

 private:
  void start_block(size_t index) {
    block_ = {index * block_size_, std::min((index + 1) * block_size_, decoding_.size)};
    stored_ = blocks_.find(decoding_.input, index);
    window_.seek(block_.begin);
    if (stored_.size() != block_.size()) stream_.emplace(stored_, block_.size());
  }

  size_t block_size_;
  Hdf5Blocks blocks_;
  Lz4Window window_;
  Range block_;
  Range stored_;
  std::optional<Lz4Stream> stream_;  // This is empty for a block that is stored raw.
};

Bytes encode(const Packing& packing) {
  const size_t wanted = packing.options.block_size;
  const size_t block_size = std::min(wanted != 0 ? wanted : 1024 * kMiB, packing.size);
  uint8_t* room = packing.arena.take(block_size);
  return Hdf5Blocks::encode(packing, packing.size, block_size,
                            [&](Range range, std::span<uint8_t> out) {
                              const Bytes plain(packing.supply.view(range, room), range.size());
                              const size_t length = upstream::compress_lz4(plain, out, 1);
                              if (length >= plain.size()) std::ranges::copy(plain, out.begin());
                              return std::min(length, plain.size());
                            });
}

}  // namespace

extern const Format kHdf5Lz4{
    .name = "hdf5_lz4",
    .open = open_as<Hdf5Lz4Decoder>,
    .encode = encode,
    .stated_size = Hdf5Blocks::stated_size,
    .resembles = Hdf5Blocks::resembles,
    .most_expansion = 5,  // A one-byte block is stored with a four-byte length.
    .divisible = true,
    .has_linked_blocks = true,
};

}  // namespace fastchunk
