#include "read/trail.hpp"

namespace fastchunk {

Trail::Run Trail::note(Position first, Position last) {
  State& state = state_.get();
  const std::scoped_lock lock(state.mutex);
  const bool is_first_read = state.first.size() != first.size();
  size_t moved = 0;
  size_t axis = 0;
  for (size_t i = 0; i < state.first.size() && !is_first_read; ++i) {
    if (first[i] == state.first[i] && last[i] == state.last[i]) continue;
    ++moved;
    axis = i;
  }
  repeats_ = !is_first_read && moved == 0;
  if (repeats_) return {};

  const bool goes_on = moved == 1 && first[axis] >= state.first[axis] &&
                       first[axis] <= state.last[axis] + 1 && last[axis] >= state.last[axis];
  if (!goes_on || axis != state.run.axis) {
    state.run = {axis, 0};
    state.frontier = -1;
  }
  const bool is_step = goes_on && last[axis] > state.last[axis];
  state.run.steps += is_step ? 1 : 0;
  state.first.assign(first.begin(), first.end());
  state.last.assign(last.begin(), last.end());
  return is_step && last[axis] > state.frontier ? state.run : Run{};
}

void Trail::note_read_ahead(int64_t last_coordinate) {
  State& state = state_.get();
  const std::scoped_lock lock(state.mutex);
  state.frontier = last_coordinate;
}

}  // namespace fastchunk
