#include "engine/axis.hpp"

#include <algorithm>

namespace fastchunk {

int64_t Picks::count_below(int64_t index) const {
  if (index <= indices[0]) return 0;
  if (index > indices[count - 1]) return count;
  if (indices.listed != nullptr) {
    return std::lower_bound(indices.listed, indices.listed + count, index) - indices.listed;
  }
  const int64_t distance = index - indices.start;
  return indices.step == 1 ? distance : (distance - 1) / indices.step + 1;
}

Axis::Axis(int64_t length_of_chunk, int64_t stride_of_out, const Picks& picks)
    : chunk_length(length_of_chunk), out_stride(stride_of_out), picks_(picks) {
  if (picks.count == 0) return;
  if (picks.indices.listed != nullptr) {
    for (int64_t i = 0; i < picks.count;) {
      first_picks_.push_back(i);
      i = picks.count_below((picks.indices[i] / chunk_length + 1) * chunk_length);
    }
    chunks_ = first_picks_.size();
    first_picks_.push_back(picks.count);
  } else if (picks.indices.step >= chunk_length) {
    chunks_ = picks.count;
  } else {
    chunks_ = picks.indices[picks.count - 1] / chunk_length - picks.indices[0] / chunk_length + 1;
  }
}

Picks Axis::picks_in(size_t nth) const {
  auto first = static_cast<int64_t>(nth);
  int64_t end = first + 1;
  if (picks_.indices.listed != nullptr) {
    first = first_picks_[nth];
    end = first_picks_[nth + 1];
  } else if (picks_.indices.step < chunk_length) {
    const int64_t origin = (picks_.indices[0] / chunk_length + first) * chunk_length;
    first = picks_.count_below(origin);
    end = picks_.count_below(origin + chunk_length);
  }
  return {picks_.indices.from(first), picks_.positions.from(first), end - first};
}

}  // namespace fastchunk
