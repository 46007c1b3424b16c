#include "codecs/element_reader.hpp"

#include <algorithm>

namespace fastchunk {

ElementReader::ElementReader(Chain chain, uint32_t skipped, const Conversion& conversion,
                             const Input& input, Expected expected, uint8_t* direct, Arena& arena,
                             const Kernels& kernels)
    : from_size_(conversion.empty() ? 1 : conversion.front().from_size()),
      to_size_(conversion.empty() ? 1 : conversion.back().to_size()),
      reader_(chain, skipped, input, {expected.size / to_size_ * from_size_, expected.exact},
              conversion.empty() ? direct : nullptr, arena, kernels),
      direct_(direct),
      kernels_(&kernels),
      sequential_(is_sequential(conversion)) {
  if (conversion.empty()) return;
  converter_.emplace(conversion, kernels);
  batch_ = std::max<size_t>(tuning().piece / std::max(from_size_, to_size_), 1);
  stage_ = arena.take(Block::kStageSize);
  joined_ = arena.take(from_size_);
  if (direct == nullptr) converted_ = arena.take(batch_ * to_size_);
}

Block ElementReader::next(Range wanted) {
  return converter_ ? next_converted(wanted, *converter_) : reader_.next(wanted);
}

Block ElementReader::next_converted(Range wanted, Converter& converter) {
  const size_t first = sequential_ ? done_ : wanted.begin / to_size_;
  const size_t end = std::max(divide_up(wanted.end, to_size_), first + 1);
  const size_t offset = first * from_size_;
  const Block nothing{{first * to_size_, first * to_size_}};
  if (stored_.range.end <= offset) {
    ended_ = reader_.exhausted();
    if (!ended_) stored_ = reader_.next({offset, end * from_size_});
    if (stored_.range.end <= offset) return nothing;
  }
  size_t count = std::min({batch_, end - first, (stored_.range.end - offset) / from_size_});
  const uint8_t* bytes = nullptr;
  if (count == 0 || from_size_ > kLargestPiece) {
    bytes = join_element(offset, end * from_size_);
    count = 1;
  } else {
    bytes = stored_.view({offset, offset + count * from_size_}, stage_, *kernels_);
  }
  uint8_t* to = direct_ != nullptr ? direct_ + nothing.range.begin : converted_;
  converter.convert(bytes, count, to);
  done_ = first + count;
  return {{nothing.range.begin, done_ * to_size_}, to};
}

// Copies one element into a contiguous buffer and returns it. This handles elements that span
// several blocks or are longer than a piece.
const uint8_t* ElementReader::join_element(size_t offset, size_t wanted_end) {
  for (size_t at = offset; at < offset + from_size_;) {
    while (stored_.range.end <= at) {
      if (reader_.exhausted()) damaged("decodes to ", at, " bytes, which ends inside an element");
      stored_ = reader_.next({at, wanted_end});
    }
    const Range part{at, std::min({offset + from_size_, stored_.range.end, at + kLargestPiece})};
    std::copy_n(stored_.view(part, stage_, *kernels_), part.size(), joined_ + (at - offset));
    at = part.end;
  }
  return joined_;
}

bool ElementReader::verify_more() {
  if (!reader_.unfinished()) return false;
  reader_.next({reader_.position(), reader_.position()});
  return true;
}

size_t ElementReader::granule() const {
  const size_t stored = reader_.granule();
  return sequential_ || stored % from_size_ != 0 ? 0 : stored / from_size_ * to_size_;
}

void ElementReader::read_all() {
  for (size_t position = 0; position < size() && !exhausted();) {
    const Block block = next({position, size()});
    if (block.range.size() != 0) block.copy_to(direct_, *kernels_);
    position = block.range.end;
  }
  while (verify_more()) continue;
}

}  // namespace fastchunk
