// The compressors of upstream.hpp.
#include <libdeflate.h>
#include <lz4.h>
#include <lz4hc.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>

#include "base/per_thread.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk::upstream {
namespace {

template <auto Compress>
size_t with_lz4(Bytes plain, std::span<uint8_t> out, int setting) {
  return Compress(reinterpret_cast<const char*>(plain.data()), reinterpret_cast<char*>(out.data()),
                  static_cast<int>(plain.size()),
                  static_cast<int>(std::min<size_t>(out.size(), INT32_MAX)), setting);
}

struct Deflater {
  Owned<libdeflate_compressor, libdeflate_free_compressor> state;
  int level = 0;
};

template <auto Compress>
size_t with_deflate(Bytes plain, std::span<uint8_t> out, int level) {
  auto& deflater = per_thread<Deflater>();
  if (!deflater.state || deflater.level != level) {
    deflater.state.reset(libdeflate_alloc_compressor(deflater.level = level));
  }
  if (!deflater.state) throw std::bad_alloc();
  return Compress(deflater.state.get(), plain.data(), plain.size(), out.data(), out.size());
}

}  // namespace

size_t compress_lz4(Bytes plain, std::span<uint8_t> out, int acceleration) {
  return with_lz4<LZ4_compress_fast>(plain, out, acceleration);
}

size_t compress_lz4hc(Bytes plain, std::span<uint8_t> out, int level) {
  const size_t size = with_lz4<LZ4_compress_HC>(plain, out, level);
  if (size == 0) throw std::bad_alloc();
  return size;
}

size_t compress_zlib(Bytes plain, std::span<uint8_t> out, int level) {
  return with_deflate<libdeflate_zlib_compress>(plain, out, level);
}

size_t compress_gzip(Bytes plain, std::span<uint8_t> out, int level) {
  return with_deflate<libdeflate_gzip_compress>(plain, out, level);
}

size_t compress_zstd(Bytes plain, std::span<uint8_t> out, int level, bool checksum) {
  constexpr size_t kLargestKept = 8 * kMiB;  // contexts for high levels take hundreds of MiB
  auto& state = per_thread<Owned<ZSTD_CCtx, ZSTD_freeCCtx>>();
  if (!state) state.reset(ZSTD_createCCtx());
  if (!state) throw std::bad_alloc();
  ZSTD_CCtx_reset(state.get(), ZSTD_reset_session_and_parameters);
  ZSTD_CCtx_setParameter(state.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(state.get(), ZSTD_c_checksumFlag, checksum ? 1 : 0);
  const size_t size =
      ZSTD_compress2(state.get(), out.data(), out.size(), plain.data(), plain.size());
  if (ZSTD_sizeof_CCtx(state.get()) > kLargestKept) state.reset();
  // `out` is large enough, so the only possible error is a failed allocation.
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  return size;
}

}  // namespace fastchunk::upstream
