// Where the selected bytes of one chunk go: the one scatter that every format shares.
#pragma once

#include <algorithm>
#include <vector>

#include "engine/job.hpp"

namespace fastchunk {

// The selection is reduced to equal runs, contiguous in both chunk and destination, that are
// repeated by nested loops. Axes that can lengthen the run, or pick only once, need no loop.
class Placement {
 public:
  // Runs that lie evenly spaced on both sides. `offset` is the first one's, in the chunk.
  struct Runs {
    uint8_t* to;
    int64_t to_stride;
    int64_t offset;
    int64_t offset_stride;
    int64_t count;
    int64_t size;
  };

  void locate(const Job& job, size_t cell);

  size_t run_size() const { return run_; }
  size_t runs() const;
  // From the first selected byte to just after the last.
  Range selected() const { return {size_t(first_), size_t(first_ + extent(0))}; }
  // The first selected byte at or after `offset`, or else the end of `selected`.
  size_t next_selected(size_t offset) const;
  // The distance between runs in the chunk, or 1 if there is a single run.
  size_t row_stride() const { return loops_.empty() ? 1 : loops_.back().stride; }

  // Where `range` goes, if all of it goes to one place. Otherwise null.
  uint8_t* contiguous(Range range) const;
  // Whether `other` selects the same evenly spaced runs, and puts each `lanes` runs further on.
  bool is_continued_by(const Placement& other, size_t lanes) const;

  // Calls `emit(Runs)` for all that is selected of `range`. Runs are cut at its ends.
  template <class Emit>
  void scatter(Range range, const Emit& emit) const {
    const auto begin = static_cast<int64_t>(range.begin);
    const auto end = static_cast<int64_t>(range.end);
    if (loops_.empty()) {
      emit_cut(out_, first_, begin, end, emit);
    } else {
      scatter(0, out_, first_, begin, end, emit);
    }
  }

 private:
  struct Loop {
    Picks picks;
    int64_t stride;  // in the chunk, from one index to the next
    int64_t out_stride;
    int64_t extent;  // from the first selected byte under this loop to just after the last

    // Both count from pick 0.
    int64_t offset_of(int64_t i) const { return (picks.indices[i] - picks.indices[0]) * stride; }
    int64_t out_of(int64_t i) const {
      return (picks.positions[i] - picks.positions[0]) * out_stride;
    }
    // How many picks start before `offset`.
    int64_t count_before(int64_t offset) const {
      return offset <= 0 ? 0 : picks.count_below(picks.indices[0] + (offset - 1) / stride + 1);
    }
  };

  int64_t extent(size_t depth) const { return depth < loops_.size() ? loops_[depth].extent : run_; }

  template <class Emit>
  void emit_cut(uint8_t* to, int64_t offset, int64_t begin, int64_t end, const Emit& emit) const {
    const int64_t from = std::max(offset, begin);
    const int64_t size = std::min(offset + run_, end) - from;
    if (size > 0) emit(Runs{to + (from - offset), 0, from, 0, 1, size});
  }

  template <class Emit>
  void scatter(size_t depth, uint8_t* to, int64_t offset, int64_t begin, int64_t end,
               const Emit& emit) const {
    const Loop& loop = loops_[depth];
    int64_t first = loop.count_before(begin - offset - extent(depth + 1) + 1);
    int64_t last = loop.count_before(end - offset) - 1;
    if (depth + 1 < loops_.size()) {
      for (int64_t i = first; i <= last; ++i) {
        scatter(depth + 1, to + loop.out_of(i), offset + loop.offset_of(i), begin, end, emit);
      }
      return;
    }
    const auto emit_one = [&](int64_t i) {
      emit_cut(to + loop.out_of(i), offset + loop.offset_of(i), begin, end, emit);
    };
    if (!loop.picks.evenly_spaced()) {
      for (int64_t i = first; i <= last; ++i) emit_one(i);
      return;
    }
    if (first <= last && offset + loop.offset_of(first) < begin) emit_one(first++);
    const bool last_is_cut = first <= last && offset + loop.offset_of(last) + run_ > end;
    if (last_is_cut) --last;
    if (first <= last) {
      emit(Runs{to + loop.out_of(first), loop.out_of(1), offset + loop.offset_of(first),
                loop.offset_of(1), last - first + 1, run_});
    }
    if (last_is_cut) emit_one(last + 1);
  }

  std::vector<Loop> loops_;  // outermost first; each picks at least twice
  int64_t run_ = 0;
  int64_t first_ = 0;       // the first selected byte's offset in the chunk
  uint8_t* out_ = nullptr;  // and its destination
};

}  // namespace fastchunk
