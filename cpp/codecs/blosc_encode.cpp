// Writes Blosc 1 with the blocks and streams that c-blosc would choose.
#include <algorithm>
#include <array>

#include "codecs/blosc.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk::blosc {
namespace {

using Compressor = Options::Compressor;

bool splits(const Options& options, size_t block_size) {
  return options.compressor != Compressor::zstd && options.element_size <= kMostStreams &&
         block_size / options.element_size >= kShortestStream;
}

size_t block_size_for(const Options& options, size_t size) {
  constexpr std::array<size_t, 10> kKiBByLevel{8, 16, 32, 64, 128, 128, 256, 256, 256, 256};
  if (size < options.element_size) return 1;
  size_t block = size;
  if (options.block_size != 0) {
    block = std::clamp(options.block_size, kShortestStream, 512 * kMiB);
  } else if (size >= 32 * kKiB) {
    block = kKiBByLevel.at(options.level) * kKiB;
    if (options.compressor > Compressor::lz4) block *= options.level == 9 ? 4 : 2;
  }
  if (options.level > 0 && splits(options, block)) {
    block = std::clamp(std::min(block, 256 * kKiB) * options.element_size, 64 * kKiB, kMiB);
  }
  block = std::min(block, size);
  return block > options.element_size ? round_down(block, options.element_size) : block;
}

Header header_for(const Options& options, size_t size) {
  constexpr std::array kInner{Inner::blosclz, Inner::lz4,  Inner::lz4,
                              Inner::snappy,  Inner::zlib, Inner::zstd};
  constexpr std::array<unsigned, 3> kShuffles{0, kByteShuffle, kBitShuffle};
  const size_t block_size = block_size_for(options, size);
  const unsigned flags = static_cast<unsigned>(kInner.at(size_t(options.compressor))) << 5 |
                         kShuffles.at(size_t(options.shuffle)) |
                         (splits(options, block_size) ? 0 : kNeverSplit);
  return {kBlosc1Version,       1, uint8_t(flags), uint8_t(options.element_size), uint32_t(size),
          uint32_t(block_size), 0};
}

size_t compress(const Options& options, Bytes stream, std::span<uint8_t> out, bool is_split) {
  const int level = options.level;
  switch (options.compressor) {
    case Compressor::lz4:
      return upstream::compress_lz4(stream, out, 10 - level);
    case Compressor::lz4hc:
      return upstream::compress_lz4hc(stream, out, level);
    case Compressor::zlib:
      return upstream::compress_zlib(stream, out, level);
    case Compressor::zstd:
      return upstream::compress_zstd(stream, out, level < 9 ? 2 * level - 1 : 22, false);
    default:
      return upstream::compress_blosclz(stream, out, level, is_split);
  }
}

// Returns the room that compressing one block needs.
size_t room_for_block(const Header& header) {
  return kWord * kMostStreams + upstream::most_compressed(header.block_size);
}

class BlockWriter {
 public:
  BlockWriter(const Packing& packing, const Header& header)
      : options_(packing.options),
        header_(header),
        shuffler_(packing),
        room_(packing.arena.take(header.block_size)) {}

  // Writes the block's streams, each after its size, and returns how many bytes that takes.
  size_t write(size_t index, uint8_t* out) const {
    const size_t begin = index * header_.block_size;
    const Range range{begin, std::min<size_t>(begin + header_.block_size, header_.size)};
    const uint8_t* block = shuffler_.view(range, header_.form_of(range.size()), room_);
    const size_t length = range.size() / header_.streams_in(range.size());
    size_t end = 0;
    for (size_t done = 0; done < range.size(); done += length) {
      uint8_t* to = out + end + kWord;
      size_t size = compress(options_, {block + done, length},
                             {to, upstream::most_compressed(length)}, !header_.has(kNeverSplit));
      if (size == 0 || size >= length) std::copy_n(block + done, size = length, to);
      put_little_endian(out + end, static_cast<uint32_t>(size));
      end += kWord + size;
    }
    return end;
  }

 private:
  const Options& options_;
  const Header& header_;
  Shuffler shuffler_;
  uint8_t* room_;
};

// Writes the table of offsets, followed by the blocks. `write(index, to)` writes one block and
// returns its stored size. Returns the chunk's stored size, or 0 as soon as that exceeds the size
// of an uncompressed chunk.
template <class Write>
size_t lay_out(const Header& header, uint8_t* out, const Write& write) {
  const size_t blocks = divide_up(header.size, header.block_size);
  const size_t most = kHeaderSize + header.size;
  size_t end = kHeaderSize + kWord * blocks;
  for (size_t index = 0; index < blocks && end <= most; ++index) {
    put_little_endian(out + kHeaderSize + kWord * index, static_cast<uint32_t>(end));
    end += write(index, out + end);
  }
  return end > most ? 0 : end;
}

// Compresses the blocks, in parallel if there are several threads, and returns what `lay_out` does.
// The stored bytes are the same for any number of threads.
size_t write_blocks(const Packing& packing, const Header& header, uint8_t* out) {
  const size_t blocks = divide_up(header.size, header.block_size);
  if (packing.threads.working == 1 || blocks == 1) {
    const BlockWriter writer(packing, header);
    return lay_out(header, out, [&](size_t index, uint8_t* to) { return writer.write(index, to); });
  }
  const size_t stride = room_for_block(header);
  uint8_t* slots = packing.arena.take(blocks * stride);
  std::vector<size_t> sizes(blocks);
  const auto work = [&](Tasks& tasks) {
    Arena arena;
    packing.supply.lend(arena, [&](Supply& supply) {
      const Packing own{supply, packing.size, packing.options, arena, packing.kernels};
      const BlockWriter writer(own, header);
      while (const auto index = tasks.take()) {
        sizes[*index] = writer.write(*index, slots + *index * stride);
      }
    });
  };
  share(blocks, packing.threads, std::cref(work), {});
  return lay_out(header, out, [&](size_t index, uint8_t* to) {
    std::copy_n(slots + index * stride, sizes[index], to);
    return sizes[index];
  });
}

}  // namespace

Bytes encode(const Packing& given) {
  Packing packing = given;
  Options& options = packing.options;
  if (options.element_size > UINT8_MAX) options.element_size = 1;
  Header header = header_for(options, packing.size);
  const size_t most = kHeaderSize + packing.size;
  uint8_t* out = packing.arena.take(most + room_for_block(header));
  if (options.compressor == Compressor::blosclz && upstream::blosclz_chunk != nullptr) {
    return {out, upstream::blosclz_chunk(packing.whole(), {out, most}, options)};
  }
  if (options.level != 0 && packing.size >= kShortestStream) {
    header.stored_size = write_blocks(packing, header, out);
  }
  if (header.stored_size == 0) {
    header.flags |= kUncompressed;
    header.stored_size = most;
    packing.copy({0, packing.size}, out + kHeaderSize);
  }
  put_little_endian(out, header);
  return {out, header.stored_size};
}

}  // namespace fastchunk::blosc
