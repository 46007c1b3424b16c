#include "geometry/picks.hpp"

#include <algorithm>

namespace fastchunk {

int64_t Picks::distinct() const {
  int64_t repeats = 0;
  for (int64_t i = 1; indices.listed != nullptr && i < count; ++i) {
    repeats += indices[i] == indices[i - 1] ? 1 : 0;
  }
  return count - repeats;
}

int64_t Picks::count_below(int64_t index) const {
  if (index <= indices[0]) return 0;
  if (index > indices[count - 1]) return count;
  if (indices.listed != nullptr) {
    return std::lower_bound(indices.listed, indices.listed + count, index) - indices.listed;
  }
  const int64_t distance = index - indices.start;
  return indices.step == 1 ? distance : (distance - 1) / indices.step + 1;
}

Picks Picks::in_chunk(int64_t coordinate, int64_t length) const {
  const int64_t first = count_below(coordinate * length);
  return {indices.from(first), positions.from(first),
          count_below((coordinate + 1) * length) - first};
}

std::vector<int64_t> Picks::chunks(int64_t length) const {
  std::vector<int64_t> coordinates;
  for (int64_t i = 0; i < count; i = count_below((coordinates.back() + 1) * length)) {
    coordinates.push_back(indices[i] / length);
  }
  return coordinates;
}

}  // namespace fastchunk
