// Decodes chunks that are too small to be worth a job. It uses the same decoders as a job does.
#pragma once

#include "codecs/chain.hpp"

namespace fastchunk {

// True if a job would give this many chunks, which decode to `size` bytes in all, to one thread.
bool is_small(Chain chain, size_t chunks, size_t size);

// Decodes the chunks end to end into `out`. Returns false unless their sizes are known beforehand
// and fill it exactly, or if one is damaged. A job can then tell which chunk is at fault.
bool decode_small(Chain chain, std::span<const Bytes> chunks, std::span<uint8_t> out,
                  const Kernels& kernels);

}  // namespace fastchunk
