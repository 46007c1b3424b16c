// What is selected along one axis, and how that falls into chunks.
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

// Index `indices[i]` of the array goes to `positions[i]` of the destination. Indices never fall,
// but may repeat; positions are all different.
struct Picks {
  Sequence indices;
  Sequence positions;
  int64_t count = 0;

  bool evenly_spaced() const { return indices.listed == nullptr && positions.listed == nullptr; }
  // How many have an index below `index`.
  int64_t count_below(int64_t index) const;
};

class Axis {
 public:
  Axis(int64_t length_of_chunk, int64_t stride_of_out, const Picks& picks);

  // The chunks that hold a pick, and the picks in the nth of them.
  size_t chunks() const { return chunks_; }
  Picks picks_in(size_t nth) const;
  int64_t count() const { return picks_.count; }

  int64_t chunk_length;
  int64_t out_stride;

 private:
  Picks picks_;
  size_t chunks_ = 0;
  std::vector<int64_t> first_picks_;  // of each chunk, and the end; only for listed indices
};

}  // namespace fastchunk
