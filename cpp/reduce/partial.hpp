#pragma once

#include "reduce/cells.hpp"

namespace fastchunk {

// The totals of one cell. Its memory is reused for later cells.
class Partial {
 public:
  Partial(const Reduction& reduction, const Kernels& kernels)
      : reduction_(reduction), kernels_(kernels), totals_(reduction.measures.size()) {}

  static size_t size_for(const Reduction& reduction, size_t slots);
  size_t capacity() const;

  void clear(size_t slots);
  size_t slots() const { return slots_; }
  // Returns a measure's totals. They are cleared only now, because some are seldom needed.
  uint8_t* totals_of(size_t measure);
  void add_to_result(const Cell& cell, std::span<const size_t> order) const;

 private:
  struct Totals {
    std::unique_ptr<uint64_t[]> words;
    size_t capacity = 0;
    bool is_used = false;
  };

  // The slots in the result of the cell's slots along one axis.
  struct Level {
    Sequence positions;
    int64_t count;
    int64_t stride;
  };

  const uint8_t* add_level(const Measure& measure, std::span<const Level> levels,
                           const uint8_t* from, int64_t slot) const;

  const Reduction& reduction_;
  const Kernels& kernels_;
  std::vector<Totals> totals_;
  size_t slots_ = 0;
};

}  // namespace fastchunk
