#include "read/new_pages.hpp"

#include "base/system.hpp"

namespace fastchunk {
namespace {

// Threads claim this many bytes at a time. A step spans several huge pages, so that two threads
// rarely fault on the same one.
constexpr size_t kStep = 8 * kMiB;

size_t steps_in(const Job& job) {
  const size_t size = job.out_size();
  const bool is_new =
      job.out_is_dense_heap && size >= kStep && system::is_untouched(job.out.data + size / 2);
  return is_new ? divide_up(size, kStep) : 0;
}

}  // namespace

NewPages::NewPages(const Job& job) : job_(job), is_claimed_(steps_in(job)) {}

size_t NewPages::useful_threads() const {
  if (is_claimed_.empty()) return 0;
  return std::min<size_t>(is_claimed_.size(), job_.runtime.most_working());
}

void NewPages::map(Tasks& tasks) {
  const size_t steps = is_claimed_.size();
  const size_t first = tasks.own_start(steps);
  for (size_t i = 0; i < steps; ++i) {
    const size_t step = (first + i) % steps;
    if (is_claimed_[step] || is_claimed_[step].exchange(true)) continue;
    system::populate(job_.out.data + step * kStep, std::min(kStep, job_.out_size() - step * kStep));
    tasks.checkpoint();
  }
}

}  // namespace fastchunk
