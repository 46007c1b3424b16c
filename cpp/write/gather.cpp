#include "write/gather.hpp"

namespace fastchunk {

Gather::Gather(const Placement& placement, const Conversion& conversion, Arena& arena,
               const Kernels& kernels)
    : placement_(placement), conversion_(conversion), kernels_(kernels) {
  if (conversion.empty()) return;
  converter_.emplace(conversion, kernels);
  from_size_ = conversion.front().from_size();
  to_size_ = conversion.back().to_size();
  batch_ = std::max<size_t>(tuning().piece / std::max(from_size_, to_size_), 1);
  collected_ = arena.take(batch_ * from_size_);
  converted_ = arena.take(batch_ * to_size_);
}

void Gather::collect(Range range, uint8_t* to) const {
  placement_.each_run(range, [&](const Placement::Runs& runs) {
    kernels_.fetch_rows({to + (runs.offset - range.begin), runs.offset_stride, runs.to,
                         runs.to_stride, size_t(runs.count), size_t(runs.size)});
  });
}

void Gather::convert(Range range, uint8_t* to) {
  const uint8_t* from = placement_.contiguous(range);
  if (from == nullptr) collect(range, collected_);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): both callers have checked
  converter_->convert(from != nullptr ? from : collected_, range.size() / from_size_, to);
}

const uint8_t* Gather::view(Range range, uint8_t* room) {
  if (!converter_) {
    if (const uint8_t* in_place = placement_.contiguous(range)) return in_place;
    collect(range, room);
    return room;
  }
  for (size_t done = range.begin; done < range.end;) {
    const size_t first = done / to_size_;
    const size_t end = std::min(first + batch_, divide_up(range.end, to_size_));
    const size_t size = std::min(end * to_size_, range.end) - done;
    uint8_t* to = room + (done - range.begin);
    const bool cuts_element = size != (end - first) * to_size_;
    convert({first * from_size_, end * from_size_}, cuts_element ? converted_ : to);
    if (cuts_element) std::copy_n(converted_ + done % to_size_, size, to);
    done += size;
  }
  return room;
}

void Gather::lend(Arena& arena, const std::function<void(Supply&)>& use) {
  Gather twin(placement_, conversion_, arena, kernels_);
  use(twin);
}

void Gather::overlay(uint8_t* chunk) {
  const Range selected = placement_.selected();
  if (!converter_) return collect(selected, chunk + selected.begin);
  const auto stored = [&](size_t offset) { return ptrdiff_t(offset / from_size_ * to_size_); };
  for (size_t begin = selected.begin; begin < selected.end;) {
    const Range piece{begin, std::min(begin + batch_ * from_size_, selected.end)};
    convert(piece, converted_);  // also converts the gaps between runs, which are not copied
    placement_.each_run(piece, [&](const Placement::Runs& runs) {
      const ptrdiff_t stride = stored(runs.offset_stride);
      kernels_.copy_rows({chunk + stored(runs.offset), stride,
                          converted_ + stored(runs.offset - begin), stride, size_t(runs.count),
                          size_t(stored(runs.size))});
    });
    begin = placement_.next_selected(piece.end);
  }
}

}  // namespace fastchunk
