#include "codecs/upstream.hpp"

#define ZSTD_STATIC_LINKING_ONLY
#include <libdeflate.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <array>

#include "base/failure.hpp"
#include "base/per_thread.hpp"

namespace fastchunk::upstream {
namespace {

// Returns a library's working state, which is made once for each thread.
template <auto Create, auto Destroy>
auto* context() {
  using State = std::remove_pointer_t<decltype(Create())>;
  auto& state = per_thread<Owned<State, Destroy>>();
  if (!state) state.reset(Create());
  if (!state) throw std::bad_alloc();
  return state.get();
}

// Decodes one stream from the front of `stored`, and removes it from there.
template <auto Inflate>
std::optional<size_t> inflate(Bytes& stored, std::span<uint8_t> out) {
  size_t consumed = 0;
  size_t produced = 0;
  const auto result =
      Inflate(context<libdeflate_alloc_decompressor, libdeflate_free_decompressor>(), stored.data(),
              stored.size(), out.data(), out.size(), &consumed, &produced);
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return std::nullopt;
  if (result != LIBDEFLATE_SUCCESS) {
    damaged("the ", stored.size(), " stored bytes are invalid, truncated or fail their checksum");
  }
  stored = stored.subspan(consumed);
  return produced;
}

// Each thread keeps its idle zstd contexts for reuse. Creating one queries the CPU's features,
// which in a virtual machine takes as long as decoding a block. A thread may need several at once.
using IdleZstdStates = std::array<Owned<ZSTD_DCtx, ZSTD_freeDCtx>, 8>;

ZSTD_DCtx* take_zstd_state() {
  for (auto& idle : per_thread<IdleZstdStates>()) {
    if (idle) return idle.release();
  }
  ZSTD_DCtx* state = ZSTD_createDCtx();
  if (state == nullptr) throw std::bad_alloc();
  return state;
}

[[noreturn]] void invalid(Bytes stored, size_t error) {
  damaged("the ", stored.size(), " stored bytes are invalid: ", ZSTD_getErrorName(error));
}

}  // namespace

bool ZstdFrame::is_all_of(Bytes stored, size_t size) {
  return ZSTD_getFrameContentSize(stored.data(), stored.size()) == size &&
         ZSTD_findFrameCompressedSize(stored.data(), stored.size()) == stored.size();
}

ZstdFrame::ZstdFrame(Bytes stored, std::span<uint8_t> out)
    : stored_(stored), out_(out), state_(take_zstd_state()) {
  ZSTD_decompressBegin(state_);
}

ZstdFrame::~ZstdFrame() {
  for (auto& idle : per_thread<IdleZstdStates>()) {
    if (!idle) {
      idle.reset(state_);
      return;
    }
  }
  ZSTD_freeDCtx(state_);
}

size_t ZstdFrame::decode_block() {
  for (const size_t before = produced_; produced_ == before || produced_ == out_.size();) {
    const size_t next = ZSTD_nextSrcSizeToDecompress(state_);
    if (next == 0 && produced_ == out_.size()) break;
    if (next == 0 || next > stored_.size() - consumed_) {
      damaged("decodes to ", produced_, " bytes, expected ", out_.size());
    }
    const size_t result = ZSTD_decompressContinue(
        state_, out_.data() + produced_, out_.size() - produced_, &stored_[consumed_], next);
    if (ZSTD_isError(result) != 0) invalid(stored_, result);
    consumed_ += next;
    produced_ += result;
  }
  return produced_;
}

std::optional<size_t> zstd(Bytes stored, std::span<uint8_t> out) {
  if (stored.empty()) damaged("there are no stored bytes");
  const size_t result = ZSTD_decompressDCtx(context<ZSTD_createDCtx, ZSTD_freeDCtx>(), out.data(),
                                            out.size(), stored.data(), stored.size());
  if (ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall) return std::nullopt;
  if (ZSTD_isError(result) != 0) invalid(stored, result);
  return result;
}

std::optional<size_t> gzip(Bytes stored, std::span<uint8_t> out) {
  size_t total = 0;
  do {  // members follow each other, with or without zeros between
    const auto size = inflate<libdeflate_gzip_decompress_ex>(stored, out.subspan(total));
    if (!size) return std::nullopt;
    total += *size;
    while (!stored.empty() && stored.front() == 0) stored = stored.subspan(1);
  } while (!stored.empty());
  return total;
}

std::optional<size_t> zlib(Bytes stored, std::span<uint8_t> out) {
  return inflate<libdeflate_zlib_decompress_ex>(stored, out);
}

void decode_exactly(Decode decode, Bytes stored, std::span<uint8_t> out) {
  const auto size = decode(stored, out);
  if (!size) damaged("a block decodes to more than the ", out.size(), " bytes expected");
  if (*size != out.size()) damaged("a block decodes to ", *size, " bytes, expected ", out.size());
}

std::optional<size_t> zstd_stated_size(Bytes stored) {
  const auto size = ZSTD_findDecompressedSize(stored.data(), stored.size());
  if (size == ZSTD_CONTENTSIZE_UNKNOWN) return std::nullopt;
  if (size == ZSTD_CONTENTSIZE_ERROR) {
    damaged("the ", stored.size(), " stored bytes are not whole frames");
  }
  return size;
}

std::string zstd_version() { return ZSTD_versionString(); }
std::string libdeflate_version() { return LIBDEFLATE_VERSION_STRING; }

}  // namespace fastchunk::upstream
