// Bytes that are stored as they are, on their own or inside another format.
#pragma once

#include "codecs/format.hpp"

namespace fastchunk {

extern const Format kRaw;

// Returns the decoded size for a format that neither compresses nor adds anything.
std::optional<size_t> stored_size(Input& input, const Options& options);

// Returns a decoder that yields, unchanged, the `decoding.size` stored bytes at `offset`.
std::unique_ptr<Decoder> open_raw_part(Decoding decoding, size_t offset);

}  // namespace fastchunk
