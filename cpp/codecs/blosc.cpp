#include "codecs/blosc.hpp"

#include <algorithm>

#include "codecs/lz4_stream.hpp"
#include "codecs/raw.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk {
namespace blosc {
namespace {

constexpr uint8_t kNewestBlosc2Version = 6;

Header peek_header(Input& input) { return input.little<Header>(0); }

bool recognises(Input& input) {
  if (input.size() < kHeaderSize) return false;
  const Header header = peek_header(input);
  // A chunk may be followed by padding. The stored size in its header is then weak evidence of the
  // format, so more of the header's fields are checked.
  const bool is_padded = header.stored_size >= kHeaderSize && header.stored_size < input.size() &&
                         header.version == kBlosc1Version && header.inner_version == 1 &&
                         header.block_size != 0 && header.size <= INT32_MAX &&
                         header.stored_size <= header.size + kHeaderSize;
  return header.version >= kBlosc1Version && header.version <= kNewestBlosc2Version &&
         header.inner_version <= 1 && header.element_size != 0 &&
         (header.stored_size == input.size() || is_padded);
}

Header read_header(Input& input) {
  const Header header = peek_header(input);
  if (header.version != kBlosc1Version) {
    if (recognises(input)) unsupported("Blosc2");
    damaged("the header has version ", header.version, ", expected ", kBlosc1Version);
  }
  header.check(input.size());
  if (header.has(kReserved) || header.inner() > Inner::zstd) {
    damaged("the header has the invalid flags ", header.flags);
  }
  return header;
}

class BloscDecoder final : public Decoder {
 public:
  BloscDecoder(const Decoding& decoding, const Header& header)
      : Decoder(decoding), header_(header) {
    if (header.inner() == Inner::snappy) unsupported("Snappy in Blosc");
    if (header.inner_version != 1) damaged("the header has inner version ", header.inner_version);
    Input& input = decoding_.input;
    offsets_ = input.view(header.own_size(), kWord * divide_up(header.size, header.block_size));
    if (!input.in_memory()) {  // copy the offsets, as later reads overwrite the file buffer
      uint8_t* kept = decoding_.arena.take(offsets_.size());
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
    block.form = header_.form_of(size);
    const size_t streams = header_.streams_in(size);
    if (streams > kMostStreams) unsupported(concatenate("a block of ", streams, " streams"));
    if (size % streams != 0) damaged("a block of ", size, " bytes cannot be ", streams, " streams");
    const size_t stream_size = size / streams;
    auto stored = find_streams(little_endian<uint32_t>(&offsets_[kWord * index]), streams);

    const bool shuffled = block.form != Block::Form::plain;
    const bool streams_are_planes = streams == block.element_size && (shuffled || streams == 1);
    // Blosc2 bit-shuffles whole groups of eight elements, and leaves the remaining bytes
    // unshuffled.
    const size_t tail =
        block.form == Block::Form::bit_shuffled ? size % (8 * block.element_size) : 0;
    if (streams_are_planes && tail == 0) {
      if (find_constants(block, stored)) return repeated(block);
      if (decode_as_planes(block, stored)) return block;
    }
    uint8_t* room = shuffled ? scratch(largest_block()) : room_for(block.range, largest_block());
    for (size_t j = 0; j < streams; ++j) decode(stored[j], {room + j * stream_size, stream_size});
    block.data = room;
    const size_t end = block.range.end - tail;
    if (wanted.begin >= end) return {{end, end + tail}, room + size - tail};
    block.range.end = end;
    return block;
  }

  size_t granule() const override { return header_.block_size; }

 private:
  struct Stream {
    Bytes bytes;
    std::optional<uint8_t> run{};  // the value, if the stream is known to hold only one
  };
  using Streams = std::array<Stream, kMostStreams>;

  size_t largest_block() const { return std::min(header_.block_size, header_.size); }

  // Locates the `count` streams of the block at `offset` by reading the length of each. The next
  // block's offset cannot give the end, because blocks may be stored in any order.
  Streams find_streams(size_t offset, size_t count) {
    if (offset < header_.own_size() + offsets_.size()) {
      damaged("a block has the invalid offset ", offset);
    }
    Input& input = decoding_.input;
    std::array<size_t, kMostStreams + 1> starts{};
    Streams streams;
    for (size_t j = 0; j < count; ++j) {
      const Bytes so_far = input.view(offset, starts[j] + kWord);
      uint32_t length = little_endian<uint32_t>(&so_far[starts[j]]);
      if (header_.is_blosc2() && -length <= UINT8_MAX) {
        streams[j].run = -length;
        length = length == 0 ? 0 : 1;  // a nonzero run is stored as one marker byte
      }
      starts[j + 1] = so_far.size() + length;
    }
    const Bytes all = input.view(offset, starts[count]);
    for (size_t j = 0; j < count; ++j) {
      streams[j].bytes = all.subspan(starts[j] + kWord, starts[j + 1] - starts[j] - kWord);
    }
    return streams;
  }

  // True if the plane is known to hold the same byte for every element. In a bit-shuffled block, a
  // run of one byte implies that only if the byte is 0 or 255.
  static bool is_constant(const Block& block, const Stream& plane) {
    return plane.run &&
           (block.form != Block::Form::bit_shuffled || *plane.run == 0 || *plane.run == UINT8_MAX);
  }

  // Notes which planes are constant, and returns whether all are.
  bool find_constants(const Block& block, Streams& planes) {
    const size_t size = block.range.size() / block.element_size;
    bool are_all = true;
    for (Stream& plane : std::span(planes).first(block.element_size)) {
      if (!plane.run && plane.bytes.size() != size && header_.inner() == Inner::lz4) {
        plane.run = lz4_constant(plane.bytes, size);
      }
      are_all = are_all && is_constant(block, plane);
      if (are_all) element_[&plane - planes.data()] = plane.run.value_or(0);
    }
    return are_all;
  }

  // Returns a block that repeats one element, and so needs no unshuffling. The filled buffer is
  // reused, because the next block is likely to repeat the same element.
  Block repeated(const Block& block) {
    const size_t size = block.element_size;
    const size_t length = std::min(kLargestPiece, largest_block()) + size;
    const bool is_new = repeats_ == nullptr;
    if (is_new) repeats_ = decoding_.arena.take(length);
    if (is_new || !std::equal(repeats_, repeats_ + size, element_.begin())) {
      std::copy_n(element_.begin(), size, repeats_);
      repeat_first(size, {repeats_, length});
    }
    return {block.range, repeats_, Block::Form::repeated, size};
  }

  // Decodes a block that has one stream for each byte plane. Typical data has incompressible
  // planes, which are stored raw and used in place, and constant planes, which are never expanded
  // in full. Returns false if the block is one unshuffled stream that is neither raw nor constant.
  bool decode_as_planes(Block& block, const Streams& stored) {
    const size_t size = block.range.size() / block.element_size;
    block.planes = planes_.data();
    for (size_t j = 0; j < block.element_size; ++j) {
      if (!stored[j].run && stored[j].bytes.size() == size) {
        planes_[j] = stored[j].bytes.data();
        continue;
      }
      const auto value = is_constant(block, stored[j]) ? stored[j].run : std::nullopt;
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
    if (block.form == Block::Form::plain) block.data = planes_[0];
    return true;
  }

  void decode(const Stream& stream, std::span<uint8_t> out) const {
    const Bytes stored = stream.bytes;
    if (stream.run) {
      std::ranges::fill(out, *stream.run);
    } else if (stored.size() == out.size()) {
      std::ranges::copy(stored, out.begin());
    } else if (header_.inner() == Inner::lz4) {
      decode_lz4(stored, out, decoding_.kernels);
    } else {
      upstream::decode_exactly(header_.inner() == Inner::zstd   ? upstream::zstd
                               : header_.inner() == Inner::zlib ? upstream::zlib
                                                                : upstream::blosclz,
                               stored, out);
    }
  }

  Header header_;
  Bytes offsets_;
  std::array<uint8_t, kMostStreams> element_{};
  uint8_t* repeats_ = nullptr;
  std::array<const uint8_t*, kMostStreams> planes_{};
};

std::optional<size_t> stated_size(Input& input, const Options& /*options*/) {
  return read_header(input).size;
}

std::unique_ptr<Decoder> open(const Decoding& decoding) {
  Decoding own = decoding;
  const Header header = read_header(own.input);
  if (header.size != decoding.size) damaged("the chunk changed while it was being read");
  return open_blocks(own, header);
}

}  // namespace

Block::Form Header::form_of(size_t length) const {
  const size_t elements = length / element_size;
  if (has(kByteShuffle) && element_size > 1) return Block::Form::byte_shuffled;
  // Blosc 1 bit-shuffles a block only if its number of elements is a multiple of eight.
  const bool can_shuffle = elements >= 8 && (elements % 8 == 0 || is_blosc2());
  return has(kBitShuffle) && can_shuffle ? Block::Form::bit_shuffled : Block::Form::plain;
}

size_t Header::streams_in(size_t length) const {
  // Old writers never set kNeverSplit, and decide whether to split a block by these size limits
  // alone. So the limits are checked as well as the flag.
  const bool fits =
      is_blosc2() || (element_size <= kMostStreams && length / element_size >= kShortestStream);
  return fits && !has(kNeverSplit) && length == block_size ? element_size : 1;
}

void Header::check(size_t available) const {
  if (stored_size > available || stored_size < own_size()) {
    damaged("found ", available, " stored bytes, expected ", stored_size);
  }
  if (element_size == 0 || size > INT32_MAX || (size != 0 && block_size == 0)) {
    damaged("the header is invalid: ", size, " bytes, block size ", block_size, ", type size ",
            element_size);
  }
}

std::unique_ptr<Decoder> open_blocks(Decoding decoding, const Header& header) {
  decoding.input.truncate(header.stored_size);
  if (!header.has(kUncompressed) && header.size != 0) {
    return std::make_unique<BloscDecoder>(decoding, header);
  }
  if (const size_t expected = header.own_size() + header.size; header.stored_size != expected) {
    damaged("found ", header.stored_size, " stored bytes, expected ", expected);
  }
  return open_raw_part(decoding, header.own_size());
}

}  // namespace blosc

extern const Format kBlosc{
    .name = "blosc",
    .open = blosc::open,
    .encode = blosc::encode,
    .stated_size = blosc::stated_size,
    .recognises = blosc::recognises,
    .divisible = true,
};

}  // namespace fastchunk
