#pragma once

#include <atomic>
#include <memory>

#include "base/system.hpp"

namespace fastchunk {

// State that threads share under a lock. A forked child starts with a new one: the parent's may be
// locked or half changed by a thread that the child lacks, so it is never touched there again.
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

// This is the process's one State. It is never destroyed, since threads may still use it during the
// exit.
template <class State>
inline PerProcess<State>& kOnly = *new PerProcess<State>;

}  // namespace fastchunk
