// Reduces stored arrays without making them.
//
// The selection is cut into cells, by the data alone. One thread decodes a cell into partial totals
// of its own, and those join the result's totals in the order of the cells. So the bits of the
// result do not depend on the number of threads.
#pragma once

#include <atomic>

#include "read/job.hpp"

namespace fastchunk {

// One statistic for all the elements of the result. These are its slots.
struct Measure {
  Statistic statistic;
  Number type;  // what the values are cast to first
  bool skips_nan = false;
  size_t total_size = 8;
  size_t planes = 1;
  uint8_t* totals = nullptr;  // `planes` times the number of slots
  uint64_t start = 0;         // the bytes of a total to which nothing has been added
  std::span<const double> edges{};
};

struct Weights {
  const uint8_t* data = nullptr;
  Number type = Number::f8;        // A boolean makes a mask.
  std::vector<int64_t> strides{};  // in elements, for each axis of the selection
};

struct Reduction {
  Number type;
  std::vector<Measure> measures{};
  size_t slots = 1;
  // For each axis of the selection, this is the distance between its slots, or 0 if it is reduced.
  std::vector<int64_t> slot_strides{};
  // Along this axis, position i has the slot of position `groups[i]`.
  size_t group_axis = SIZE_MAX;
  std::span<const int64_t> groups{};
  Weights weights{};
  std::atomic<uint64_t> done = 0;  // the number of elements that have been added
};

// The elements of the selection that lie in one stored array.
struct Share {
  const Encoding* encoding;
  Conversion conversion;
  Selection selection;                   // Its positions are those in the whole selection.
  std::function<void(const Job&)> read;  // This gives the job its chunks, and runs it.
  bool uses_files = true;
};

// A Failure has the number of its share as its job, and the position of its chunk. The totals are
// then of no use.
void reduce(Reduction& reduction, std::span<const Share> shares, const Runtime& runtime);

// Adds a row of totals to `count` others that lie `stride` slots apart.
void join_totals(const Measure& measure, const Kernels& kernels, const uint8_t* from,
                 size_t from_plane, size_t count, uint8_t* to, size_t to_plane, ptrdiff_t stride);

}  // namespace fastchunk
