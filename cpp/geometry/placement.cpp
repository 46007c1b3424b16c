#include "geometry/placement.hpp"

#include <array>
#include <numeric>

namespace fastchunk {
namespace {

// Sorts hops by their offset in the chunk, with a linear-time radix sort unless there are few. The
// sort is stable, so that if two values are written to one element, the later one wins.
void sort_by_offset(std::vector<Hop>& hops) {
  constexpr size_t kFew = 256;
  constexpr unsigned kDigitBits = 10;
  if (std::ranges::is_sorted(hops, {}, &Hop::from)) return;
  if (hops.size() <= kFew) return void(std::ranges::stable_sort(hops, {}, &Hop::from));
  std::vector<Hop> sorted(hops.size());
  const int64_t largest = std::ranges::max(hops, {}, &Hop::from).from;
  for (unsigned shift = 0; largest >> shift != 0; shift += kDigitBits) {
    std::array<size_t, 1U << kDigitBits> starts{};
    const auto digit = [&](const Hop& hop) { return size_t(hop.from >> shift) % starts.size(); };
    for (const Hop& hop : hops) ++starts[digit(hop)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Hop& hop : hops) sorted[starts[digit(hop)]++] = hop;
    hops.swap(sorted);
  }
}

}  // namespace

void Placement::start(uint8_t* out, size_t element_size) {
  loops_.clear();
  hops_.clear();
  stride_ = run_ = static_cast<int64_t>(element_size);
  runs_ = 1;
  first_ = 0;
  out_ = out;
}

void Placement::add_axis(const Picks& picks, int64_t chunk_length, int64_t out_stride) {
  first_ += picks.indices[0] % chunk_length * stride_;
  out_ += picks.positions[0] * out_stride;
  if (picks.count > 1) {
    Loop loop{picks, stride_, out_stride, 0};
    if (loops_.empty() && picks.evenly_spaced() && loop.offset_of(1) == run_ &&
        loop.out_of(1) == run_) {
      run_ *= picks.count;
    } else {
      loop.extent = loop.offset_of(picks.count - 1) + extent(0);
      loops_.insert(loops_.begin(), loop);
      runs_ *= picks.count;
    }
  }
  stride_ *= chunk_length;
}

// Replaces the innermost loop with a list of hops if its picks are not evenly spaced. It does the
// same for a nested loop over a few short runs, which would not be worth a kernel call of its own.
void Placement::finish() {
  constexpr int64_t kShortLoop = 8;
  constexpr int64_t kShortRun = 16;
  if (loops_.empty()) return;
  const Loop& loop = loops_.back();
  const bool is_short = loops_.size() > 1 && loop.picks.count <= kShortLoop && run_ <= kShortRun;
  if (loop.picks.evenly_spaced() && !is_short) return;
  for (int64_t i = 0; i < loop.picks.count; ++i) {
    hops_.push_back({loop.offset_of(i), loop.out_of(i)});
  }
  loops_.pop_back();
}

void Placement::set_points(std::span<const Hop> points, int64_t out_stride) {
  hops_.assign(points.begin(), points.end());
  sort_by_offset(hops_);
  runs_ = hops_.size();
  first_ = hops_.front().from * run_;
  for (Hop& hop : hops_) hop = {hop.from * run_ - first_, hop.to * out_stride};
}

size_t Placement::next_selected(size_t offset) const {
  if (offset >= selected().end) return selected().end;
  const auto wanted = static_cast<int64_t>(offset);
  int64_t start = first_;
  for (size_t depth = 0; depth < loops_.size() && start < wanted; ++depth) {
    const Loop& loop = loops_[depth];  // take the first pick that ends after `wanted`
    start += loop.offset_of(loop.count_before(wanted - start - extent(depth + 1) + 1));
  }
  if (has_hops() && start < wanted) start += hops_[hops_before(wanted - start - run_ + 1)].from;
  return std::max(start, wanted);
}

int64_t Placement::end_of_last_run_before(int64_t offset) const {
  int64_t start = first_;
  for (const Loop& loop : loops_) start += loop.offset_of(loop.count_before(offset - start) - 1);
  return start + (has_hops() ? hops_[hops_before(offset - start) - 1].from : 0) + run_;
}

size_t Placement::end_of_cluster(Range within, size_t long_gap) const {
  const size_t limit = std::min(within.end, selected().end);
  // Skip the search if at least a quarter of the bytes are selected, or if the selection is a list
  // of points whose average spacing is at most half of `long_gap`.
  if (runs_ * run_ >= selected().size() / 4) return limit;
  if (loops_.empty() && runs_ * long_gap >= 2 * selected().size()) return limit;
  for (size_t end = within.begin; end < limit;) {
    const size_t further = end_of_last_run_before(static_cast<int64_t>(end + long_gap));
    if (further <= end) return end;
    end = further;
  }
  return limit;
}

uint8_t* Placement::contiguous(Range range) const {
  const Range run = selected();
  if (!loops_.empty() || has_hops() || range.begin < run.begin || range.end > run.end) {
    return nullptr;
  }
  return out_ + (range.begin - run.begin);
}

bool Placement::is_continued_by(const Placement& other, size_t lanes) const {
  const auto same_loop = [](const Loop& a, const Loop& b) {
    return a.picks.evenly_spaced() && b.picks.evenly_spaced() && a.picks.count == b.picks.count &&
           a.offset_of(1) == b.offset_of(1) && a.out_of(1) == b.out_of(1);
  };
  return !loops_.empty() && !has_hops() && !other.has_hops() && other.run_ == run_ &&
         other.first_ == first_ && other.out_ - out_ == static_cast<int64_t>(lanes) * run_ &&
         std::ranges::equal(loops_, other.loops_, same_loop);
}

}  // namespace fastchunk
