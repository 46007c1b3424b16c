// The decoders that upstream libraries provide. Each works on whole buffers.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.hpp"

namespace fastchunk::upstream {

// These return the decoded size, or nothing if `out` is too small. Damage throws.
using Decode = std::optional<size_t> (*)(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> zstd(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> gzip(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> zlib(Bytes stored, std::span<uint8_t> out);
std::optional<size_t> blosclz(Bytes stored, std::span<uint8_t> out);

void decode_exactly(Decode decode, Bytes stored, std::span<uint8_t> out);

// The sum of the frames' sizes, if all of them state one.
std::optional<size_t> zstd_stated_size(Bytes stored);

std::string zstd_version();
std::string blosclz_version();
std::string libdeflate_version();

}  // namespace fastchunk::upstream
