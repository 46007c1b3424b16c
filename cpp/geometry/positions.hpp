// Lists of positions in a grid of chunks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace fastchunk {

using Position = std::span<const int64_t>;

inline constexpr size_t kMostAxes = 64;

class Positions {
 public:
  explicit Positions(size_t rank) : rank_(rank) {}

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }
  Position operator[](size_t i) const { return {values_.data() + i * rank_, rank_}; }
  const int64_t* data() const { return values_.data(); }
  size_t bytes() const { return values_.capacity() * sizeof(int64_t); }

  void reserve(size_t count);
  void push_back(Position position);

 private:
  size_t rank_;
  size_t size_ = 0;
  std::vector<int64_t> values_;
};

// Assigns consecutive numbers to distinct positions, in the order in which they are first seen. It
// uses a hash table, because a flat index into the grid could overflow an integer.
class Numbering {
 public:
  explicit Numbering(size_t rank) : positions_(rank), slots_(16) {}

  size_t number(Position position);
  std::optional<size_t> find(Position position) const;
  const Positions& positions() const { return positions_; }
  size_t bytes() const { return positions_.bytes() + slots_.capacity() * sizeof(size_t); }

 private:
  size_t slot_of(Position position) const;

  Positions positions_;
  std::vector<size_t> slots_;  // a position's number plus one, or 0 if empty; at most half full
};

// Returns the numbers of the positions, sorted so that the positions are in C order.
std::vector<size_t> in_c_order(const Positions& positions);

// Calls `visit(position)` for every position in a Cartesian product. Each axis takes the values
// `at(axis, nth)` for `nth` below `counts[axis]`. `order` lists the axes, slowest first.
template <class At, class Visit>
void each_position(std::span<const int64_t> counts, std::span<const size_t> order, const At& at,
                   const Visit& visit) {
  int64_t nths[kMostAxes];
  int64_t position[kMostAxes];
  for (const size_t axis : order) {
    if (counts[axis] == 0) return;
    position[axis] = at(axis, nths[axis] = 0);
  }
  for (bool carry = false; !carry;) {
    visit(Position(position, order.size()));
    carry = true;
    for (size_t i = order.size(); carry && i-- > 0;) {
      const size_t axis = order[i];
      carry = ++nths[axis] == counts[axis];
      if (carry) nths[axis] = 0;
      position[axis] = at(axis, nths[axis]);
    }
  }
}

}  // namespace fastchunk
