#include "read/trail.hpp"

namespace fastchunk {

void Trail::note(const Targets& targets) {
  const Positions& chunks = targets.chunks();
  if (chunks.size() == 0) return;
  const Position first = chunks[0];
  const Position last = chunks[chunks.size() - 1];
  State& state = state_.get();
  const std::scoped_lock lock(state.mutex);
  repeats_ = std::ranges::equal(first, state.first) && std::ranges::equal(last, state.last);
  state.first.assign(first.begin(), first.end());
  state.last.assign(last.begin(), last.end());
}

}  // namespace fastchunk
