// The decoders and compressors that upstream libraries provide.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "codecs/options.hpp"

struct ZSTD_DCtx_s;

namespace fastchunk::upstream {

// These return the decoded size, or nothing if `out` is too small. They throw if the bytes are
// damaged.
using Decode = std::optional<size_t> (*)(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> zstd(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> gzip(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> zlib(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> blosclz(Bytes stored, std::span<uint8_t> out);

void decode_exactly(Decode decode, Bytes stored, std::span<uint8_t> out);

// Returns the sum of the frames' decoded sizes, if all of them state one.
std::optional<size_t> zstd_stated_size(Bytes stored);

// Decodes one frame into `out`, a block at a time, and throws if it is damaged.
class ZstdFrame {
 public:
  // True if `stored` is a single frame that states this decoded size.
  static bool is_all_of(Bytes stored, size_t size);

  ZstdFrame(Bytes stored, std::span<uint8_t> out);
  ZstdFrame(const ZstdFrame&) = delete;
  ZstdFrame& operator=(const ZstdFrame&) = delete;
  ~ZstdFrame();

  bool has_checksum() const { return (stored_[4] & 0x04) != 0; }
  // Decodes the next block, and returns how many bytes of `out` are decoded so far. After the last
  // block, it also verifies the end of the frame.
  size_t decode_block();

 private:
  Bytes stored_;
  std::span<uint8_t> out_;
  size_t consumed_ = 0;
  size_t produced_ = 0;
  ZSTD_DCtx_s* state_;
};

// No compressor writes more than this for `size` bytes.
constexpr size_t most_compressed(size_t size) { return size + size / 128 + 128; }

// These compress into `out`, which must have `most_compressed` bytes, and return the compressed
// size. BloscLZ returns 0 for incompressible data.
size_t compress_lz4(Bytes plain, std::span<uint8_t> out, int acceleration);
size_t compress_lz4hc(Bytes plain, std::span<uint8_t> out, int level);
size_t compress_zlib(Bytes plain, std::span<uint8_t> out, int level);
size_t compress_gzip(Bytes plain, std::span<uint8_t> out, int level);
size_t compress_zstd(Bytes plain, std::span<uint8_t> out, int level, bool checksum);
size_t compress_blosclz(Bytes plain, std::span<uint8_t> out, int level, bool is_split);

// Has c-blosc write a whole Blosc chunk with BloscLZ. This is null unless the build uses the
// system's c-blosc, which offers no other way to compress with BloscLZ.
using EncodeChunk = size_t (*)(Bytes plain, std::span<uint8_t> out, const Options& options);
extern const EncodeChunk blosclz_chunk;

// Owned is a unique_ptr to a library's context, which it frees with the library's `Destroy`.
template <auto Destroy>
struct Deleter {
  void operator()(auto* state) const { Destroy(state); }
};
template <class State, auto Destroy>
using Owned = std::unique_ptr<State, Deleter<Destroy>>;

std::string zstd_version();
std::string blosclz_version();
std::string libdeflate_version();

}  // namespace fastchunk::upstream
