// What is selected along one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace fastchunk {

// Integers that are listed, or else evenly spaced.
struct Sequence {
  int64_t start = 0;
  int64_t step = 1;
  const int64_t* listed = nullptr;

  int64_t operator[](int64_t i) const { return listed != nullptr ? listed[i] : start + i * step; }
  Sequence from(int64_t i) const {
    return listed != nullptr ? Sequence{0, 1, listed + i} : Sequence{start + i * step, step};
  }
};

// Index `indices[i]` of the array goes to `positions[i]` of the destination. The indices are in
// ascending order and may repeat. The positions are all different.
struct Picks {
  Sequence indices{};
  Sequence positions{};
  int64_t count = 0;

  bool evenly_spaced() const { return indices.listed == nullptr && positions.listed == nullptr; }
  // Returns how many different indices there are.
  int64_t distinct() const;
  // Returns how many picks have an index below `index`.
  int64_t count_below(int64_t index) const;
  // Returns the picks in the chunk at this coordinate, where chunks have this length.
  Picks in_chunk(int64_t coordinate, int64_t length) const;
  // Returns the coordinates of the chunks that hold a pick.
  std::vector<int64_t> chunks(int64_t length) const;
};

}  // namespace fastchunk
