// The process's helper threads. They start when first needed, never touch Python, are not joined
// at exit, and are forgotten in a forked child.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

namespace fastchunk {

// One thread's access to the tasks of a `share` call.
class Tasks {
 public:
  // Returns a task that nobody has taken, next to this thread's last one if possible.
  virtual std::optional<size_t> take() = 0;
  // Throws when the call is to end early. Call this often, but never while holding a lock: it may
  // run a signal handler, which may start another job.
  virtual void checkpoint() = 0;
  // Returns where this thread would start if there were `count` tasks.
  virtual size_t own_start(size_t count) const = 0;

 protected:
  ~Tasks() = default;
};

struct Threads {
  unsigned working = 1;        // at most, the caller included
  unsigned extra = 0;          // more, which join once storage is seen to keep a thread waiting
  unsigned cores = 0;          // that all calls share, or 0 for the usable CPUs
  unsigned descriptors = 0;    // that each thread may keep open
  bool may_wait = false;       // for storage
  bool polls_at_once = false;  // The caller polls before it takes a task, while helpers start.
};

// Runs `work`, which takes tasks until none is left, on the calling thread and on idle helpers:
// `threads` in all at most. It never waits for a helper to become free, and helpers stand back
// while callers alone keep the CPUs busy. `poll` runs on the calling thread every so often.
// The first exception on any thread ends the call, and is rethrown once all threads have left.
void share(size_t task_count, Threads threads, const std::function<void(Tasks&)>& work,
           const std::function<void()>& poll);

// Works like `share`, for brief tasks that need no state of their own and are not interrupted.
void share_each(size_t task_count, Threads threads, const std::function<void(size_t)>& task);

}  // namespace fastchunk
