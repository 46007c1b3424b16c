#pragma once

#include <array>

#include "base/bytes.hpp"

namespace fastchunk {

// Tells whether stored bytes are the same as before. No bytes have a digest of zeros, which can
// therefore stand for an absent chunk.
using Digest = std::array<int64_t, 2>;

Digest digest_of(Bytes bytes);

}  // namespace fastchunk
