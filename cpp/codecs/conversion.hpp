// Conversions that are applied to each element between its stored form and the caller's array.
#pragma once

#include <vector>

#include "base/bytes.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {

size_t size_of(Number type);

// An Operation makes one pass over the elements. It either does arithmetic on each element or
// reorders each element's bytes.
class Operation {
 public:
  explicit Operation(const Arithmetic& arithmetic);
  // Byte i of an element goes to byte `places[i]`.
  explicit Operation(std::vector<size_t> places);

  size_t from_size() const;
  size_t to_size() const;
  bool is_running_sum() const { return arithmetic_.kind == Arithmetic::Kind::running_sum; }
  // Returns the value that a running sum starts from.
  uint64_t first_total() const { return arithmetic_.first; }
  void apply(const uint8_t* from, size_t count, uint8_t* to, uint64_t& total,
             const Kernels& kernels) const;

 private:
  Arithmetic arithmetic_{};
  std::vector<size_t> places_;
  size_t swap_unit_ = 0;  // set if `places_` merely reverses units of this size
};

// The operations are applied in turn. An empty conversion leaves the elements as they are.
using Conversion = std::vector<Operation>;

// Throws std::invalid_argument unless each operation's input size equals the output size of the one
// before it, and these intermediate elements have at most 8 bytes.
void check_sizes(const Conversion& conversion);

// Converts elements in small batches, so that a batch stays in the first-level cache from one
// operation to the next.
class Converter {
 public:
  Converter(const Conversion& conversion, const Kernels& kernels);

  // `from` and `to` must not overlap.
  void convert(const uint8_t* from, size_t count, uint8_t* to);

 private:
  const Conversion* conversion_;
  const Kernels* kernels_;
  std::vector<uint64_t> totals_;  // for each operation, its total so far if it is a running sum
};

// True if every element depends on those before it in its chunk.
bool is_sequential(const Conversion& conversion);

}  // namespace fastchunk
