#pragma once

#include <array>

#include "reduce/partial.hpp"

namespace fastchunk {

// Gives rows of numbers to the kernel of each measure, in the types that it takes.
class Adder {
 public:
  // No call may span more numbers than this.
  static constexpr int64_t kMostNumbers = 4096;

  // Strides are in elements.
  struct Rows {
    const uint8_t* from;
    int64_t count;
    int64_t slot;
    bool folds_row;
    int64_t weight;           // the offset of the first
    int64_t weight_step = 0;  // along a row
    // If this is set, number i has the weight at `weight + listed_weights[i] * weight_step`.
    const int64_t* listed_weights = nullptr;
    uint64_t times = 1;
    int64_t rows = 1;
    int64_t from_stride = 0;
    int64_t slot_stride = 0;
    int64_t weight_stride = 0;
  };

  Adder(const Reduction& reduction, const Kernels& kernels)
      : reduction_(reduction), kernels_(kernels), number_size_(size_of(reduction.type)) {}

  void add(const Rows& rows, Partial& partial);

 private:
  using Stage = std::array<uint64_t, kMostNumbers>;

  void add_weighted(Tally tally, const Rows& rows, size_t total_size);
  const uint8_t* cast(const uint8_t* from, size_t count, Number type, Number wanted,
                      Stage& stage) const;

  const Reduction& reduction_;
  const Kernels& kernels_;
  size_t number_size_;
  Stage numbers_;
  Stage gathered_weights_;
  Stage weights_;
};

}  // namespace fastchunk
