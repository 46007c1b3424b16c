#include "codecs/block.hpp"

#include <algorithm>
#include <array>

namespace fastchunk {

size_t Block::constant_size() const { return std::min(range.size(), kStageSize) / element_size; }

bool Block::is_known_zero() const {
  return form == Form::repeated &&
         std::all_of(data, data + element_size, [](uint8_t byte) { return byte == 0; });
}

// Writes the unshuffled bytes of `part` to `out`. `part` is relative to the block's start. It must
// begin at a multiple of `group_size`, and end at such a multiple or at the end of the block.
void Block::unshuffle(Range part, uint8_t* out, const Kernels& kernels) const {
  const size_t elements = range.size() / element_size;
  const size_t first = part.begin / element_size;
  const size_t count = part.end / element_size - first;

  std::array<const uint8_t*, kLargestElement> from;
  alignas(kCacheLine) std::array<uint8_t, kStageSize> bytes_from_bits;
  for (size_t j = 0; j < element_size; ++j) {
    const uint8_t* plane = data != nullptr ? data + j * elements : planes[j];
    if (data == nullptr && (constant_planes >> j & 1) != 0) {
      from[j] = plane;
    } else if (form == Form::byte_shuffled) {
      from[j] = plane + first;
    } else {
      uint8_t* bytes = element_size == 1 ? out : bytes_from_bits.data() + j * count;
      kernels.unshuffle_bits(plane + first / 8, elements / 8, count / 8, bytes);
      from[j] = bytes;
    }
  }
  if (from[0] != out) kernels.unshuffle_bytes(from.data(), element_size, count, out);

  const size_t shuffled = elements * element_size;
  if (part.end > shuffled) std::copy(data + shuffled, data + part.end, out + shuffled - part.begin);
}

const uint8_t* Block::view(Range piece, uint8_t* stage, const Kernels& kernels) const {
  const size_t begin = piece.begin - range.begin;
  if (form == Form::plain) return data + begin;
  if (form == Form::repeated) return data + begin % element_size;
  const Range part{round_down(begin, group_size()),
                   std::min(round_up(piece.end - range.begin, group_size()), range.size())};
  unshuffle(part, stage, kernels);
  return stage + (begin - part.begin);
}

void Block::pick(Range run, uint8_t* to) const {
  const size_t elements = range.size() / element_size;
  size_t i = (run.begin - range.begin) / element_size;
  size_t j = (run.begin - range.begin) % element_size;
  for (uint8_t& byte : std::span(to, run.size())) {
    if (data == nullptr) {
      byte = planes[j][(constant_planes >> j & 1) != 0 ? 0 : i];
    } else {
      byte = data[i < elements ? j * elements + i : i * element_size + j];
    }
    if (++j == element_size) {
      j = 0;
      ++i;
    }
  }
}

void Block::copy_to(uint8_t* chunk, const Kernels& kernels) const {
  uint8_t* out = chunk + range.begin;
  if (form == Form::plain) {
    if (data != out) std::copy_n(data, range.size(), out);
    return;
  }
  const size_t step = round_down(kLargestPiece / 2, group_size());
  for (size_t begin = 0; begin < range.size(); begin += step) {
    const Range part{begin, std::min(begin + step, range.size())};
    if (form == Form::repeated) {
      std::copy_n(data, part.size(), out + begin);
    } else {
      unshuffle(part, out + begin, kernels);
    }
  }
}

void repeat_first(size_t size, std::span<uint8_t> bytes) {
  for (size_t done = size; done < bytes.size(); done *= 2) {
    std::copy_n(bytes.data(), std::min(done, bytes.size() - done), &bytes[done]);
  }
}

}  // namespace fastchunk
