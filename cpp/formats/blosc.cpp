// Blosc 1: a header, a table of offsets, and blocks that are shuffled and compressed one by one.
// A block is one stream, or is split into a stream for each byte of an element.
#include <algorithm>

#include "formats/lz4_stream.hpp"
#include "formats/raw.hpp"
#include "formats/upstream.hpp"

namespace fastchunk {
namespace {

constexpr size_t kHeaderSize = 16;
constexpr size_t kWord = 4;  // a block's offset, or a stream's length
constexpr size_t kMostStreams = 16;
constexpr uint8_t kBlosc1Version = 2;
constexpr uint8_t kNewestBlosc2Version = 6;

enum Flag : uint8_t {
  kByteShuffle = 0x01,
  kUncompressed = 0x02,
  kBitShuffle = 0x04,
  kReserved = 0x08,
  kNeverSplit = 0x10,
};

enum class Inner : uint8_t { blosclz, lz4, snappy, zlib, zstd };

struct Header {
  uint8_t version;
  uint8_t inner_version;
  uint8_t flags;
  uint8_t element_size;
  uint32_t size;
  uint32_t block_size;
  uint32_t stored_size;

  bool has(Flag flag) const { return (flags & flag) != 0; }
  Inner inner() const { return static_cast<Inner>(flags >> 5); }
};
static_assert(sizeof(Header) == kHeaderSize);

Header peek_header(Source& source) { return source.little<Header>(0); }

bool recognises(Source& source) {
  if (source.size() < kHeaderSize) return false;
  const Header header = peek_header(source);
  return header.version >= kBlosc1Version && header.version <= kNewestBlosc2Version &&
         header.inner_version <= 1 && header.element_size != 0 &&
         header.stored_size == source.size();
}

Header read_header(Source& source) {
  const Header header = peek_header(source);
  if (header.version != kBlosc1Version) {
    if (recognises(source)) unsupported("Blosc2");
    damaged("the header has version ", header.version, ", expected ", kBlosc1Version);
  }
  if (header.stored_size > source.size() || header.stored_size < kHeaderSize) {
    damaged("found ", source.size(), " stored bytes, expected ", header.stored_size);
  }
  if (header.element_size == 0 || header.size > INT32_MAX ||
      (header.size != 0 && header.block_size == 0)) {
    damaged("the header is invalid: ", header.size, " bytes, block size ", header.block_size,
            ", type size ", header.element_size);
  }
  if (header.has(kReserved) || header.inner() > Inner::zstd) {
    damaged("the header has the invalid flags ", header.flags);
  }
  return header;
}

class BloscDecoder final : public Decoder {
 public:
  BloscDecoder(const Request& request, const Header& header) : Decoder(request), header_(header) {
    if (header.inner() == Inner::snappy) unsupported("Snappy in Blosc");
    if (header.inner_version != 1) damaged("the header has inner version ", header.inner_version);
    Source& source = request_.source;
    offsets_ = source.view(kHeaderSize, kWord * divide_up(header.size, header.block_size));
    if (!source.in_memory()) {  // the window will move on
      uint8_t* kept = request_.arena.take(offsets_.size());
      std::ranges::copy(offsets_, kept);
      offsets_ = {kept, offsets_.size()};
    }
  }

  Block next(Range wanted) override {
    const size_t index = wanted.begin / header_.block_size;
    const size_t begin = index * header_.block_size;
    Block block{{begin, std::min<size_t>(begin + header_.block_size, header_.size)}};
    const size_t size = block.range.size();
    block.element_size = header_.element_size;
    block.form = form_of(size);
    const size_t streams = is_split(size) ? header_.element_size : 1;
    if (size % streams != 0) damaged("a block of ", size, " bytes cannot be ", streams, " streams");
    const size_t stream_size = size / streams;
    const auto stored = find_streams(little_endian<uint32_t>(&offsets_[kWord * index]), streams);

    const bool shuffled = block.form != Block::Form::plain;
    const bool streams_are_planes = streams == block.element_size && (shuffled || streams == 1);
    if (streams_are_planes && decode_as_planes(block, stored)) return block;
    uint8_t* room = shuffled ? scratch(largest_block()) : room_for(block.range, largest_block());
    for (size_t j = 0; j < streams; ++j) decode(stored[j], {room + j * stream_size, stream_size});
    block.data = room;
    return block;
  }

  size_t granule() const override { return header_.block_size; }

 private:
  using Streams = std::array<Bytes, kMostStreams>;

  size_t largest_block() const { return std::min(header_.block_size, header_.size); }

  Block::Form form_of(size_t size) const {
    const size_t elements = size / header_.element_size;
    if (header_.has(kByteShuffle) && header_.element_size > 1) return Block::Form::byte_shuffled;
    // Writers leave a block unshuffled unless its elements come in eights.
    if (header_.has(kBitShuffle) && elements != 0 && elements % 8 == 0) {
      return Block::Form::bit_shuffled;
    }
    return Block::Form::plain;
  }

  // Old writers lack the flag, so all of these count.
  bool is_split(size_t size) const {
    return !header_.has(kNeverSplit) && header_.element_size <= kMostStreams &&
           size / header_.element_size >= 128 && size == header_.block_size;
  }

  // Blocks may be stored in any order, so a block's length is known only from its streams.
  Streams find_streams(size_t offset, size_t count) {
    if (offset < kHeaderSize + offsets_.size()) damaged("a block has the invalid offset ", offset);
    Source& source = request_.source;
    std::array<size_t, kMostStreams + 1> starts{};
    for (size_t j = 0; j < count; ++j) {
      const Bytes so_far = source.view(offset, starts[j] + kWord);
      starts[j + 1] = so_far.size() + little_endian<uint32_t>(&so_far[starts[j]]);
    }
    const Bytes all = source.view(offset, starts[count]);
    Streams streams;
    for (size_t j = 0; j < count; ++j) {
      streams[j] = all.subspan(starts[j] + kWord, starts[j + 1] - starts[j] - kWord);
    }
    return streams;
  }

  // For a block whose streams are its planes. Typical data has planes of noise, which are stored
  // raw and used where they lie, and constant planes, which are never written out in full.
  // False if the block is one plain stream that is neither.
  bool decode_as_planes(Block& block, const Streams& stored) {
    const size_t size = block.range.size() / block.element_size;
    block.planes = planes_.data();
    for (size_t j = 0; j < block.element_size; ++j) {
      if (stored[j].size() == size) {
        planes_[j] = stored[j].data();
        continue;
      }
      auto value = header_.inner() == Inner::lz4 ? lz4_constant(stored[j], size) : std::nullopt;
      // Among rows of bits, only these two bytes also make a constant plane.
      if (block.form == Block::Form::bit_shuffled && value != 0 && value != 255) value.reset();
      if (!value && block.form == Block::Form::plain) return false;
      uint8_t* room = scratch(largest_block()) + j * size;
      planes_[j] = room;
      if (value) {
        std::memset(room, *value, block.constant_size());
        block.constant_planes |= 1U << j;
      } else {
        decode(stored[j], {room, size});
      }
    }
    if (block.form == Block::Form::plain) {
      if (block.constant_planes != 0) {
        block.form = Block::Form::byte_shuffled;
      } else {
        block.data = planes_[0];
      }
    }
    return true;
  }

  void decode(Bytes stored, std::span<uint8_t> out) const {
    if (stored.size() == out.size()) {
      std::ranges::copy(stored, out.begin());
    } else if (header_.inner() == Inner::lz4) {
      decode_lz4(stored, out, request_.kernels);
    } else {
      upstream::decode_exactly(header_.inner() == Inner::zstd   ? upstream::zstd
                               : header_.inner() == Inner::zlib ? upstream::zlib
                                                                : upstream::blosclz,
                               stored, out);
    }
  }

  Header header_;
  Bytes offsets_;
  std::array<const uint8_t*, kMostStreams> planes_{};
};

std::optional<size_t> stated_size(Source& source, const Options& /*options*/) {
  return read_header(source).size;
}

std::unique_ptr<Decoder> open(const Request& request) {
  Request own = request;
  const Header header = read_header(own.source);
  if (header.size != request.size) damaged("the chunk changed while it was being read");
  own.source.truncate(header.stored_size);
  if (!header.has(kUncompressed) && header.size != 0) {
    return std::make_unique<BloscDecoder>(own, header);
  }
  if (header.stored_size != kHeaderSize + header.size) {
    damaged("found ", header.stored_size, " stored bytes, expected ", kHeaderSize + header.size);
  }
  return open_raw_part(own, kHeaderSize);
}

}  // namespace

extern const Format kBlosc{
    .name = "blosc",
    .open = open,
    .stated_size = stated_size,
    .recognises = recognises,
    .divisible = true,
};

}  // namespace fastchunk
