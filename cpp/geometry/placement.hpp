// Maps the selected bytes of one chunk to their destination. Every format uses this same scatter.
#pragma once

#include <algorithm>
#include <vector>

#include "base/bytes.hpp"
#include "geometry/picks.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

// A Placement describes a selection as runs of equal size, each contiguous in both the chunk and
// the destination. Nested loops repeat a unit, which is either one run or several runs at listed
// offsets (hops). An axis needs no loop if it only lengthens the run, or if it picks one index.
// Offsets in the chunk are in bytes, and assume elements of the destination's element size.
class Placement {
 public:
  // Units that are evenly spaced in both the chunk and the destination. `offset` is the first
  // unit's offset in the chunk.
  struct Runs {
    uint8_t* to;
    int64_t to_stride;
    int64_t offset;
    int64_t offset_stride;
    int64_t count;
    int64_t size;
    std::span<const Hop> hops{};  // if empty, a unit is one run
  };

  // A placement is built by `start`, then `add_axis` from the fastest axis on, then `finish`.
  void start(uint8_t* out, size_t element_size);
  void add_axis(const Picks& picks, int64_t chunk_length, int64_t out_stride);
  void finish();
  // For points, call `start` and then this instead. A point's `from` is its element index in the
  // chunk, and its `to` is its position in the destination, in steps of `out_stride` bytes.
  void set_points(std::span<const Hop> points, int64_t out_stride);

  size_t run_size() const { return run_; }
  size_t runs() const { return runs_; }
  bool has_hops() const { return !hops_.empty(); }
  // Returns the range from the first selected byte to just after the last.
  Range selected() const { return {size_t(first_), size_t(first_ + extent(0))}; }
  // Returns the first selected byte at or after `offset`, or else the end of `selected`.
  size_t next_selected(size_t offset) const;
  // Returns where the first gap of at least `long_gap` unselected bytes starts, or else the end of
  // the selection or of `within`, whichever comes first. Gaps in a dense selection are ignored. The
  // byte at `within.begin` must be selected.
  size_t end_of_cluster(Range within, size_t long_gap) const;
  // Returns the bytes in the chunk from one index to the next along the innermost loop's axis, or 1
  // if there is a single unit.
  size_t row_stride() const { return loops_.empty() ? 1 : loops_.back().stride; }

  // Returns the destination of `range` if the placement is a single run that contains all of it,
  // and otherwise null.
  uint8_t* contiguous(Range range) const;
  // True if `other` selects the same evenly spaced runs, and puts each of them `lanes` runs further
  // on in the destination.
  bool is_continued_by(const Placement& other, size_t lanes) const;

  // Calls `emit(Runs)` for all the selected bytes within `range`. A run that crosses either end of
  // the range is clipped.
  template <class Emit>
  void scatter(Range range, const Emit& emit) const {
    const auto begin = static_cast<int64_t>(range.begin);
    const auto end = static_cast<int64_t>(range.end);
    if (loops_.empty()) {
      emit_unit(out_, first_, begin, end, emit);
    } else {
      scatter(0, out_, first_, begin, end, emit);
    }
  }

  // Works like `scatter`, but each unit is a single run. If two runs are for the same element, the
  // one that was given later is emitted later.
  template <class Emit>
  void each_run(Range range, const Emit& emit) const {
    scatter(range, [&](const Runs& runs) {
      if (runs.hops.empty()) emit(runs);
      for (const Hop& hop : runs.hops) {
        emit(Runs{runs.to + hop.to, runs.to_stride, runs.offset + hop.from, runs.offset_stride,
                  runs.count, runs.size});
      }
    });
  }

 private:
  struct Loop {
    Picks picks;
    int64_t stride;  // in the chunk, from one index to the next
    int64_t out_stride;
    int64_t extent;  // from the first selected byte under this loop to just after the last

    // These return the offsets of pick i from pick 0, in the chunk and in the destination.
    int64_t offset_of(int64_t i) const { return (picks.indices[i] - picks.indices[0]) * stride; }
    int64_t out_of(int64_t i) const {
      return (picks.positions[i] - picks.positions[0]) * out_stride;
    }
    // Returns how many picks start before `offset`.
    int64_t count_before(int64_t offset) const {
      return offset <= 0 ? 0 : picks.count_below(picks.indices[0] + (offset - 1) / stride + 1);
    }
  };

  int64_t extent(size_t depth) const {
    if (depth < loops_.size()) return loops_[depth].extent;
    return hops_.empty() ? run_ : hops_.back().from + run_;
  }

  size_t hops_before(int64_t offset) const {
    return std::ranges::lower_bound(hops_, offset, {}, &Hop::from) - hops_.begin();
  }

  // Returns the end of the last run that starts before `offset`. There must be such a run.
  int64_t end_of_last_run_before(int64_t offset) const;

  template <class Emit>
  void emit_run(uint8_t* to, int64_t offset, int64_t begin, int64_t end, const Emit& emit) const {
    const int64_t from = std::max(offset, begin);
    const int64_t size = std::min(offset + run_, end) - from;
    if (size > 0) emit(Runs{to + (from - offset), 0, from, 0, 1, size});
  }

  template <class Emit>
  void emit_unit(uint8_t* to, int64_t offset, int64_t begin, int64_t end, const Emit& emit) const {
    if (hops_.empty()) return emit_run(to, offset, begin, end, emit);
    const auto emit_cut = [&](size_t from, size_t until) {
      for (size_t i = from; i < until; ++i) {
        emit_run(to + hops_[i].to, offset + hops_[i].from, begin, end, emit);
      }
    };
    const size_t whole = hops_before(begin - offset);
    const size_t cut = std::max(whole, hops_before(end - offset - run_ + 1));
    emit_cut(hops_before(begin - offset - run_ + 1), whole);
    if (whole < cut) emit(Runs{to, 0, offset, 0, 1, run_, {&hops_[whole], cut - whole}});
    emit_cut(cut, hops_before(end - offset));
  }

  template <class Emit>
  void scatter(size_t depth, uint8_t* to, int64_t offset, int64_t begin, int64_t end,
               const Emit& emit) const {
    const Loop& loop = loops_[depth];
    const int64_t inner = extent(depth + 1);
    int64_t first = loop.count_before(begin - offset - inner + 1);
    int64_t last = loop.count_before(end - offset) - 1;
    if (depth + 1 < loops_.size()) {
      for (int64_t i = first; i <= last; ++i) {
        scatter(depth + 1, to + loop.out_of(i), offset + loop.offset_of(i), begin, end, emit);
      }
      return;
    }
    const auto emit_one = [&](int64_t i) {
      emit_unit(to + loop.out_of(i), offset + loop.offset_of(i), begin, end, emit);
    };
    if (!loop.picks.evenly_spaced()) {
      for (int64_t i = first; i <= last; ++i) emit_one(i);
      return;
    }
    if (first <= last && offset + loop.offset_of(first) < begin) emit_one(first++);
    const bool last_is_cut = first <= last && offset + loop.offset_of(last) + inner > end;
    if (last_is_cut) --last;
    if (first <= last) {
      emit(Runs{to + loop.out_of(first), loop.out_of(1), offset + loop.offset_of(first),
                loop.offset_of(1), last - first + 1, run_, hops_});
    }
    if (last_is_cut) emit_one(last + 1);
  }

  std::vector<Loop> loops_;  // outermost first; each picks at least twice
  std::vector<Hop> hops_;    // sorted by `from`, which starts at 0
  int64_t run_ = 0;
  size_t runs_ = 1;
  int64_t first_ = 0;       // the first selected byte's offset in the chunk
  uint8_t* out_ = nullptr;  // and its destination
  int64_t stride_ = 0;      // of the next axis to be added
};

}  // namespace fastchunk
