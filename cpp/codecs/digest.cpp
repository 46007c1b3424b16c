#include "codecs/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace fastchunk {

Digest digest_of(Bytes bytes) {
  return {static_cast<int64_t>(XXH64(bytes.data(), bytes.size(), 0)), std::ssize(bytes) + 1};
}

}  // namespace fastchunk
