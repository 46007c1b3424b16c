#include "read/small.hpp"

#include "base/failure.hpp"
#include "base/per_thread.hpp"
#include "codecs/element_reader.hpp"
#include "engine/runtime.hpp"

namespace fastchunk {

bool is_small(Chain chain, size_t chunks, size_t size) {
  const size_t most = 2 * tuning().per_thread;
  return size < most && chunks < most && size * decoding_cost(chain) + chunks * kCostOfChunk < most;
}

bool decode_small(Chain chain, std::span<const Bytes> chunks, std::span<uint8_t> out,
                  const Kernels& kernels) {
  Arena& arena = per_thread<Arena>();
  try {
    for (const Bytes chunk : chunks) {
      const auto size = chunks.size() == 1 ? out.size() : stated_size(chain, Input(chunk));
      if (!size || *size > out.size()) return false;
      arena.trim();
      ElementReader(chain, 0, {}, Input(chunk), {*size}, out.data(), arena, kernels).read_all();
      out = out.subspan(*size);
    }
  } catch (const Failure&) {
    return false;
  }
  return out.empty();
}

}  // namespace fastchunk
