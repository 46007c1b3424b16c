#include "engine/placement.hpp"

namespace fastchunk {

void Placement::locate(const Job& job, size_t cell) {
  loops_.clear();
  run_ = static_cast<int64_t>(job.element_size);
  first_ = 0;
  out_ = job.out;
  int64_t stride = run_;
  for (auto axis = job.axes.rbegin(); axis != job.axes.rend(); ++axis) {
    const Picks picks = axis->picks_in(cell % axis->chunks());
    cell /= axis->chunks();
    first_ += picks.indices[0] % axis->chunk_length * stride;
    out_ += picks.positions[0] * axis->out_stride;
    if (picks.count > 1) {
      Loop loop{picks, stride, axis->out_stride, 0};
      if (loops_.empty() && picks.evenly_spaced() && loop.offset_of(1) == run_ &&
          loop.out_of(1) == run_) {
        run_ *= picks.count;
      } else {
        loop.extent = loop.offset_of(picks.count - 1) + extent(0);
        loops_.insert(loops_.begin(), loop);
      }
    }
    stride *= axis->chunk_length;
  }
}

size_t Placement::runs() const {
  size_t count = 1;
  for (const Loop& loop : loops_) count *= loop.picks.count;
  return count;
}

size_t Placement::next_selected(size_t offset) const {
  if (offset >= selected().end) return selected().end;
  const auto wanted = static_cast<int64_t>(offset);
  int64_t start = first_;
  for (size_t depth = 0; depth < loops_.size() && start < wanted; ++depth) {
    const Loop& loop = loops_[depth];  // take the first pick that ends after `wanted`
    start += loop.offset_of(loop.count_before(wanted - start - extent(depth + 1) + 1));
  }
  return std::max(start, wanted);
}

uint8_t* Placement::contiguous(Range range) const {
  const Range run = selected();
  if (!loops_.empty() || range.begin < run.begin || range.end > run.end) return nullptr;
  return out_ + (range.begin - run.begin);
}

bool Placement::is_continued_by(const Placement& other, size_t lanes) const {
  const auto same_loop = [](const Loop& a, const Loop& b) {
    return a.picks.evenly_spaced() && b.picks.evenly_spaced() && a.picks.count == b.picks.count &&
           a.offset_of(1) == b.offset_of(1) && a.out_of(1) == b.out_of(1);
  };
  return !loops_.empty() && other.run_ == run_ && other.first_ == first_ &&
         other.out_ - out_ == static_cast<int64_t>(lanes) * run_ &&
         std::ranges::equal(loops_, other.loops_, same_loop);
}

}  // namespace fastchunk
