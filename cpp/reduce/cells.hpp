#pragma once

#include "reduce/reduction.hpp"

namespace fastchunk {

// A box of a share, which one thread reduces. Its partial totals have a slot for each of its picks
// along the axes that are kept, and for each of its groups. They lie in the chunks' order of axes.
struct Cell {
  Selection selection;
  std::vector<int64_t> slot_strides;
  size_t slots = 1;
  std::vector<int64_t> groups;     // the distinct ones, in order
  std::vector<int64_t> nth_group;  // for each pick along the axis of the groups
  // For each axis, this spans the cell's slots in the result.
  std::vector<std::pair<int64_t, int64_t>> bounds;

  bool meets(const Cell& other) const;
};

// Cuts a share into cells. The number of threads has no say in that.
class Cells {
 public:
  // `whole` is the number of bytes to decode in all the shares.
  Cells(const Reduction& reduction, const Share& share, size_t whole);

  size_t size() const { return size_; }
  // Cells that follow each other have different slots where possible.
  Cell operator[](size_t nth) const;

 private:
  bool is_kept(size_t axis) const;
  std::vector<int64_t> cuts_along(size_t axis, int64_t unit, int64_t span, size_t slots) const;

  const Reduction* reduction_;
  const Share* share_;
  std::vector<std::vector<int64_t>> cuts_;  // for each axis, the first pick of each stretch
  size_t size_ = 1;
};

// Returns roughly how many bytes a share decodes.
size_t decoded_size(const Share& share);

}  // namespace fastchunk
