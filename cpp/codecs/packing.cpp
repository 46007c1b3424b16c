#include "codecs/packing.hpp"

#include <algorithm>

namespace fastchunk {

void Packing::copy(Range range, uint8_t* to) const {
  const uint8_t* from = supply.view(range, to);
  if (from != to) std::copy_n(from, range.size(), to);
}

Shuffler::Shuffler(const Packing& packing)
    : packing_(packing),
      piece_(std::max<size_t>(round_down(tuning().piece / packing.options.element_size, 8), 8)),
      plain_(packing.arena.take(std::min(piece_ * packing.options.element_size, packing.size))),
      planes_(packing.arena.take(std::min(piece_ * packing.options.element_size, packing.size))) {}

const uint8_t* Shuffler::view(Range range, Block::Form form, uint8_t* room) const {
  if (form == Block::Form::plain) return packing_.supply.view(range, room);
  const Kernels& kernels = packing_.kernels;
  const size_t size = packing_.options.element_size;
  const size_t elements = range.size() / size;
  for (size_t first = 0; first < elements; first += piece_) {
    const size_t count = std::min(piece_, elements - first);
    const size_t begin = range.begin + first * size;
    const uint8_t* bytes = packing_.supply.view({begin, begin + count * size}, plain_);
    if (form == Block::Form::byte_shuffled) {
      kernels.shuffle_bytes(bytes, size, count, room + first, elements);
      continue;
    }
    kernels.shuffle_bytes(bytes, size, count, planes_, count);
    for (size_t j = 0; j < size; ++j) {
      kernels.shuffle_bits(planes_ + j * count, count / 8, room + j * elements + first / 8,
                           elements / 8);
    }
  }
  packing_.copy({range.begin + elements * size, range.end}, room + elements * size);
  return room;
}

}  // namespace fastchunk
