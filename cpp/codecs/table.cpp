#include <array>

#include "codecs/format.hpp"

namespace fastchunk {

// Each row names a Format that another file in this folder defines.
#define FASTCHUNK_FORMATS(ROW) \
  ROW(kRaw)                    \
  ROW(kLz4)                    \
  ROW(kLz4Block)               \
  ROW(kLz4Frame)               \
  ROW(kBlosc)                  \
  ROW(kZstd)                   \
  ROW(kGzip)                   \
  ROW(kZlib)                   \
  ROW(kShuffle)                \
  ROW(kCrc32c)                 \
  ROW(kFletcher32)             \
  ROW(kHdf5Lz4)                \
  ROW(kBitshuffle)             \
  ROW(kBitshuffleLz4)          \
  ROW(kBitshuffleZstd)         \
  ROW(kLzf)                    \
  ROW(kHdf5Blosc2)

#define FASTCHUNK_DECLARE(format) extern const Format format;
#define FASTCHUNK_ADDRESS(format) &(format),
FASTCHUNK_FORMATS(FASTCHUNK_DECLARE)

std::span<const Format* const> all_formats() {
  static constexpr std::array kFormats{FASTCHUNK_FORMATS(FASTCHUNK_ADDRESS)};
  return kFormats;
}

const Format& recognise(Input& input, std::optional<size_t> expected_size) {
  std::array<const Format*, 2> fits{};  // no header fits three
  for (const Format* format : all_formats()) {
    if (format->recognises != nullptr && format->recognises(input)) {
      fits[fits[0] == nullptr ? 0 : 1] = format;
    }
  }
  if (fits[0] == nullptr) {
    damaged("the header of these ", input.size(), " stored bytes fits no format; pass codec=");
  }
  if (fits[1] == nullptr) return *fits[0];
  // The other formats start with a magic number, which lz4 would read as the decoded size. So rule
  // out lz4 if that size is not the expected one.
  if (fits[0] == &kLz4 && expected_size && *expected_size != kLz4.stated_size(input, {})) {
    return *fits[1];
  }
  damaged("the header fits both ", fits[0]->name, " and ", fits[1]->name, "; pass codec=");
}

}  // namespace fastchunk
