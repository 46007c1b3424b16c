// BloscLZ compression and decompression. A system c-blosc does not export the BloscLZ functions, so
// a build that uses one has it encode and decode whole Blosc chunks instead.
#ifdef FASTCHUNK_SYSTEM_BLOSC
#include <blosc.h>
#else
#include <blosclz.h>
#endif

#include <algorithm>
#include <vector>

#include "codecs/blosc.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk::upstream {
namespace {

#ifdef FASTCHUNK_SYSTEM_BLOSC

int decode_stream(Bytes stored, std::span<uint8_t> out) {
  constexpr uint32_t kBlockAt = blosc::kHeaderSize + blosc::kWord;
  std::vector<uint8_t> chunk(kBlockAt + blosc::kWord);
  chunk.insert(chunk.end(), stored.begin(), stored.end());
  const auto size = static_cast<uint32_t>(out.size());
  put_little_endian(chunk.data(), blosc::Header{blosc::kBlosc1Version, 1, blosc::kNeverSplit, 1,
                                                size, size, uint32_t(chunk.size())});
  put_little_endian(&chunk[blosc::kHeaderSize], kBlockAt);
  put_little_endian(&chunk[kBlockAt], static_cast<uint32_t>(stored.size()));
  return blosc_decompress_ctx(chunk.data(), out.data(), out.size(), 1);
}

size_t encode_chunk(Bytes plain, std::span<uint8_t> out, const Options& options) {
  const int size = blosc_compress_ctx(options.level, static_cast<int>(options.shuffle),
                                      options.element_size, plain.size(), plain.data(), out.data(),
                                      out.size(), "blosclz", options.block_size, 1);
  if (size <= 0) throw std::bad_alloc();
  return size;
}

int encode_stream(Bytes, std::span<uint8_t>, int, bool) { return 0; }
constexpr const char* kVersion = "c-blosc " BLOSC_VERSION_STRING;

#else

int decode_stream(Bytes stored, std::span<uint8_t> out) {
  return blosclz_decompress(stored.data(), static_cast<int>(stored.size()), out.data(),
                            static_cast<int>(out.size()));
}

int encode_stream(Bytes plain, std::span<uint8_t> out, int level, bool is_split) {
  const auto size = static_cast<int>(plain.size());
  return blosclz_compress(level, plain.data(), size, out.data(), size, is_split ? 1 : 0);
}

constexpr EncodeChunk encode_chunk = nullptr;
constexpr const char* kVersion = BLOSCLZ_VERSION_STRING;

#endif

}  // namespace

const EncodeChunk blosclz_chunk = encode_chunk;

std::optional<size_t> blosclz(Bytes stored, std::span<uint8_t> out) {
  // Reject input that has this many consecutive bytes of 255. BloscLZ sums a match's length in an
  // int, which such a run would overflow.
  constexpr int kOverflowingRun = INT32_MAX / 255 - 1;
  const bool overflows =
      std::search_n(stored.begin(), stored.end(), kOverflowingRun, 255) != stored.end();
  const int size = overflows ? 0 : decode_stream(stored, out);
  if (size <= 0) damaged("the ", stored.size(), " stored bytes are not valid BloscLZ");
  return size;
}

size_t compress_blosclz(Bytes plain, std::span<uint8_t> out, int level, bool is_split) {
  return std::max(encode_stream(plain, out, level, is_split), 0);
}

std::string blosclz_version() { return kVersion; }

}  // namespace fastchunk::upstream
