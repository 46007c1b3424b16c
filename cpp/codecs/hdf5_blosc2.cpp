// HDF5's Blosc2 filter, 32026, which stores a frame that holds one Blosc2 chunk. If the data has
// two or more axes, the chunk's blocks are multidimensional tiles, and edge tiles are padded to the
// full size. Numbers in the frame's header are big-endian.
#include <algorithm>
#include <array>
#include <vector>

#include "codecs/blosc.hpp"

namespace fastchunk {
namespace {

using blosc::Header;

// Offsets in the header of a frame.
constexpr size_t kHeaderLengthAt = 11;
constexpr size_t kSizeAt = 30;
constexpr size_t kStoredSizeAt = 39;
constexpr size_t kLayerCountAt = 92;

constexpr uint8_t kAllZeros = 1;  // Blosc2's special-value code for a chunk of only zeros
constexpr size_t kMostFrameAxes = 16;

class ZerosDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  Block next(Range wanted) override {
    static constexpr std::array<uint8_t, 16 * kKiB> kZeros{};
    return {{wanted.begin, std::min(wanted.begin + kZeros.size(), decoding_.size)}, kZeros.data()};
  }
  size_t granule() const override { return 1; }
};

// Finds the shuffle in a Blosc2 chunk's list of filters, and returns the equivalent Blosc 1 flag,
// or 0 if there is no shuffle.
uint8_t shuffle_flag(Input& input) {
  constexpr size_t kFiltersAt = 16;
  constexpr size_t kSettingsAt = 24;
  enum Filter : uint8_t { none, shuffle, bitshuffle, delta, truncate };
  uint8_t flag = 0;
  for (size_t i = 0; i < 6; ++i) {
    const auto filter = input.little<uint8_t>(kFiltersAt + i);
    if (filter == none || filter == truncate) continue;
    if (filter == delta) unsupported("Blosc2's delta filter");
    if (filter > bitshuffle) unsupported(concatenate("Blosc2's filter ", filter));
    if (flag != 0 || input.little<uint8_t>(kSettingsAt + i) != 0) {
      unsupported("Blosc2's repeated or regrouped shuffle");
    }
    flag = filter == shuffle ? blosc::kByteShuffle : blosc::kBitShuffle;
  }
  return flag;
}

std::unique_ptr<Decoder> open_chunk(Decoding decoding) {
  constexpr uint8_t kExtended = blosc::kByteShuffle | blosc::kBitShuffle;
  constexpr size_t kMoreFlagsAt = 31;
  Input& input = decoding.input;
  auto header = input.little<Header>(0);
  header.check(input.size());
  if (!header.is_blosc2() || (header.flags & kExtended) != kExtended) {
    unsupported("a Blosc2 chunk with a short header");
  }
  if (header.size != decoding.size) {
    damaged("the chunk in the frame has ", header.size, " bytes, expected ", decoding.size);
  }
  const auto more_flags = input.little<uint8_t>(kMoreFlagsAt);
  if (more_flags >> 4 == kAllZeros) return open_as<ZerosDecoder>(decoding);
  if (more_flags >> 4 != 0) unsupported("a Blosc2 chunk of one special value");
  if (more_flags != 0 || input.little<uint8_t>(kMoreFlagsAt - 1) != 0) {
    unsupported("Blosc2 with a dictionary, blocks of varying size or foreign byte order");
  }
  if (header.inner() > blosc::Inner::zstd) unsupported("a plugin codec in Blosc2");
  header.flags = (header.flags & ~kExtended) | shuffle_flag(input);
  return blosc::open_blocks(decoding, header);
}

// Opens the frame's only chunk. Its offset is read from the frame's index, which is itself a Blosc2
// chunk stored after the data.
std::unique_ptr<Decoder> open_only_chunk(const Decoding& frame, size_t size, uint8_t* direct) {
  Input input = frame.input;
  const size_t start = input.big<uint32_t>(kHeaderLengthAt);
  const Input data = input.part(start, input.big<uint64_t>(kStoredSizeAt));
  const size_t end = start + data.size();
  const Input table = input.part(end, input.size() - end);
  std::array<uint8_t, 8> word{};
  if (Input(table).little<Header>(0).size > word.size()) unsupported("a frame of several chunks");
  const auto offsets = open_chunk({table, {}, word.size(), nullptr, frame.arena, frame.kernels});
  for (size_t done = 0; done < word.size();) {
    const Block block = offsets->next({done, word.size()});
    block.copy_to(word.data(), frame.kernels);
    done = block.range.end;
  }
  Decoding chunk{data, {}, size, direct, frame.arena, frame.kernels};
  if (word.back() == (0x80 | kAllZeros)) return open_as<ZerosDecoder>(chunk);
  if (word.back() >= 0x80) unsupported("a Blosc2 chunk of one special value");
  const auto offset = little_endian<uint64_t>(word.data());
  chunk.input = data.part(offset, data.size() - offset);
  return open_chunk(chunk);
}

// The chunk and tile shapes from a frame's "b2nd" metalayer. Lengths along the last axis are in
// bytes.
struct Tiling {
  std::vector<size_t> shape;
  std::vector<size_t> tile;
  size_t size = 1;
  size_t tile_size = 1;
  size_t padded_size = 1;

  Tiling(Input& input, size_t layer) {
    constexpr size_t kElementSizeAt = 48;
    const size_t rank = input.little<uint8_t>(layer + 7);
    if (rank == 0 || rank > kMostFrameAxes) damaged("the frame has ", rank, " axes");
    const size_t shape_at = layer + 10;
    const size_t chunk_at = shape_at + 9 * rank + 1;
    const size_t tile_at = chunk_at + 5 * rank + 1;
    for (size_t axis = 0; axis < rank; ++axis) {
      const size_t unit = axis + 1 == rank ? input.big<uint32_t>(kElementSizeAt) : 1;
      const size_t length = input.big<uint32_t>(chunk_at + 5 * axis);
      if (input.big<uint64_t>(shape_at + 9 * axis) != length) {
        unsupported("a frame of several chunks");
      }
      shape.push_back(length * unit);
      tile.push_back(input.big<uint32_t>(tile_at + 5 * axis) * unit);
      if (shape[axis] == 0 || tile[axis] == 0 || tile[axis] > 2 * shape[axis]) {
        damaged("the frame has tiles of ", tile[axis], " along an axis of ", shape[axis]);
      }
      size = saturating_product(size, shape[axis]);
      tile_size = saturating_product(tile_size, tile[axis]);
      padded_size = saturating_product(padded_size, round_up(shape[axis], tile[axis]));
    }
  }
};

std::optional<Tiling> tiling_of(Input& input) {
  constexpr std::string_view kMagic{
      "\xa8"
      "b2frame"};
  const auto holds = [&](size_t at, std::string_view text) {
    return std::memcmp(input.view(at, text.size()).data(), text.data(), text.size()) == 0;
  };
  if (!holds(1, kMagic)) damaged("the chunk does not start as a frame does");
  size_t at = kLayerCountAt + 2;
  for (size_t left = input.big<uint16_t>(kLayerCountAt); left != 0; --left) {
    const size_t offset_at = at + 2 + (input.little<uint8_t>(at) & 0x1F);
    if (holds(at,
              "\xa4"
              "b2nd"))
      return Tiling(input, input.big<uint32_t>(offset_at));
    at = offset_at + 4;
  }
  return std::nullopt;
}

// Yields a block for each slab. A slab is the smallest set of tiles that together make one
// contiguous stretch of the decoded chunk.
class TileDecoder final : public Decoder {
 public:
  TileDecoder(const Decoding& decoding, Tiling tiling)
      : Decoder(decoding),
        tiling_(std::move(tiling)),
        tiles_(open_only_chunk(decoding, tiling_.padded_size, nullptr)),
        tile_(decoding.arena.take(tiling_.tile_size)) {
    while (axis_ + 1 < tiling_.tile.size() && tiling_.tile[axis_] == 1) ++axis_;
    for (size_t axis = axis_ + 1; axis < tiling_.tile.size(); ++axis) {
      stride_ *= tiling_.shape[axis];
      tiles_in_slab_ *= divide_up(tiling_.shape[axis], tiling_.tile[axis]);
    }
  }

  Block next(Range wanted) override {
    const size_t length = tiling_.shape[axis_];
    const size_t height = tiling_.tile[axis_];
    const size_t outer = wanted.begin / stride_ / length;
    const size_t top = round_down(wanted.begin / stride_ % length, height);
    const size_t rows = std::min(height, length - top);
    const size_t first = (outer * divide_up(length, height) + top / height) * tiles_in_slab_;
    uint8_t* slab = scratch(granule());
    for (size_t nth = 0; nth < tiles_in_slab_; ++nth) {
      decode_tile(first + nth);
      place({slab, 0, tile_, 0, rows, 0}, axis_, {stride_, tiling_.tile_size / height}, nth,
            tiles_in_slab_);
    }
    const size_t begin = (outer * length + top) * stride_;
    return {{begin, begin + rows * stride_}, slab};
  }

  size_t granule() const override {
    return std::min(tiling_.tile[axis_], tiling_.shape[axis_]) * stride_;
  }

 private:
  struct Strides {
    size_t slab;
    size_t tile;
  };

  void decode_tile(size_t index) {
    const Range tile{index * tiling_.tile_size, (index + 1) * tiling_.tile_size};
    for (size_t done = tile.begin; done < tile.end;) {
      Block block = tiles_->next({done, tile.end});
      if (block.form == Block::Form::plain) {
        block = {{done, std::min(block.range.end, tile.end)},
                 block.data + (done - block.range.begin)};
      } else if (block.range.begin != done || block.range.end > tile.end) {
        damaged("a block of ", block.range.size(), " bytes is not a tile of ", tile.size());
      }
      done = block.range.end;
      block.range = {block.range.begin - tile.begin, done - tile.begin};
      block.copy_to(tile_, decoding_.kernels);
    }
  }

  // Copies the current tile into the slab, recursing from `axis` to the last axis. `rows.count` is
  // the number of indices to copy along `axis`. The later axes are covered by `tiles` tiles, of
  // which this is the `nth`.
  void place(Rows rows, size_t axis, Strides strides, size_t nth, size_t tiles) const {
    if (axis + 1 == tiling_.tile.size()) return void(std::copy_n(rows.from, rows.count, rows.to));
    const size_t length = tiling_.shape[axis + 1];
    const size_t width = tiling_.tile[axis + 1];
    const size_t later = tiles / divide_up(length, width);
    const size_t start = nth / later * width;
    const Strides inner{strides.slab / length, strides.tile / width};
    for (size_t i = 0; i < rows.count; ++i) {
      place({rows.to + i * strides.slab + start * inner.slab, 0, rows.from + i * strides.tile, 0,
             std::min(width, length - start), 0},
            axis + 1, inner, nth % later, later);
    }
  }

  Tiling tiling_;
  std::unique_ptr<Decoder> tiles_;
  uint8_t* tile_;
  size_t axis_ = 0;    // the first axis whose tile length exceeds 1, or else the last
  size_t stride_ = 1;  // of that axis
  size_t tiles_in_slab_ = 1;
};

std::optional<size_t> stated_size(Input& input, const Options& /*options*/) {
  const auto tiling = tiling_of(input);
  return tiling ? tiling->size : input.big<uint64_t>(kSizeAt);
}

std::unique_ptr<Decoder> open(const Decoding& decoding) {
  Input input = decoding.input;
  auto tiling = tiling_of(input);
  if (!tiling) return open_only_chunk(decoding, decoding.size, decoding.direct);
  if (tiling->size != decoding.size) damaged("the chunk changed while it was being read");
  if (tiling->padded_size > INT32_MAX) damaged("the frame's tiles are too large");
  return std::make_unique<TileDecoder>(decoding, *std::move(tiling));
}

}  // namespace

extern const Format kHdf5Blosc2{
    .name = "hdf5_blosc2",
    .open = open,
    .stated_size = stated_size,
    .most_expansion = 16,  // Padding the tiles can nearly double each of four axes.
    .divisible = true,
};

}  // namespace fastchunk
