// The process's thread pool. Its helper threads start when first needed, never call Python, and are
// not joined at exit. A forked child starts with an empty pool.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

namespace fastchunk {

// One thread's access to the tasks of a `share` call.
class Tasks {
 public:
  // Returns an unclaimed task, next to this thread's previous one if possible. Returns nothing if
  // none is left, or if this thread is a helper and must give up its core to other threads.
  virtual std::optional<size_t> take() = 0;
  // Throws if the call must end early. Call this often, but never while holding a lock: it may run
  // a signal handler, which may start another job.
  virtual void checkpoint() = 0;
  // Returns the index of the task that this thread would start on if there were `count` tasks.
  virtual size_t own_start(size_t count) const = 0;

 protected:
  ~Tasks() = default;
};

struct Threads {
  // The most threads that work on the call, including the caller but not the extra threads.
  unsigned working = 1;
  // The most additional threads, which join only once a thread has had to wait for storage.
  unsigned extra = 0;
  // The number of cores that all calls share, or 0 for all usable CPUs.
  unsigned cores = 0;
  // The number of file descriptors that each thread may keep open.
  unsigned descriptors = 0;
  // True if the tasks may block on storage.
  bool may_wait = false;
  // If true, the caller polls before it takes its first task, while the helpers are starting.
  bool polls_at_once = false;
};

// Runs `work` on the calling thread and on idle helpers, within the limits in `threads`. `work`
// must take tasks until it gets none. The call never waits for a helper to become free, and helpers
// do not join while the cores are all busy, unless the call is waiting for storage. `poll` runs
// periodically on the calling thread. The first exception on any thread ends the call, and is
// rethrown once all threads have left.
void share(size_t task_count, Threads threads, const std::function<void(Tasks&)>& work,
           const std::function<void()>& poll);

// Works like `share`, for brief tasks that need no state of their own and are not interrupted.
void share_each(size_t task_count, Threads threads, const std::function<void(size_t)>& task);

}  // namespace fastchunk
