#pragma once

#include <atomic>
#include <memory>

#include "base/system.hpp"

namespace fastchunk {

// Holds state that threads share under a mutex. A forked child gets a new State and never touches
// the parent's, which may have been locked or half updated by a thread that the child does not
// have.
template <class State>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (is_ours(current_)) delete current_.load();
  }

  State& get() {
    Owned* owned = current_;
    if (is_ours(owned)) return owned->state;
    auto fresh = std::make_unique<Owned>();
    return (current_.compare_exchange_strong(owned, fresh.get()) ? fresh.release() : owned)->state;
  }

 private:
  struct Owned {
    unsigned forks = system::forks();
    State state;
  };

  static bool is_ours(const Owned* owned) {
    return owned != nullptr && owned->forks == system::forks();
  }

  std::atomic<Owned*> current_ = nullptr;
};

// The process-wide instance of State. It is never destroyed, because threads may still use it while
// the process exits.
template <class State>
inline PerProcess<State>& kOnly = *new PerProcess<State>;

}  // namespace fastchunk
