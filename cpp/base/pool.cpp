#include "base/pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/bytes.hpp"
#include "base/per_process.hpp"
#include "base/system.hpp"
#include "base/waiting.hpp"

namespace fastchunk {
namespace {

using Clock = std::chrono::steady_clock;

// The caller polls at this interval. It is short enough for Ctrl-C to seem prompt, and long enough
// that waiting for the GIL costs little.
constexpr auto kPollInterval = std::chrono::milliseconds(50);

// A thread spins for this long before it sleeps. Waking a sleeping thread takes about as long, so
// spinning at most doubles the cost.
constexpr auto kSpinTime = std::chrono::microseconds(60);

// A thread that has waited this long for storage, in one call, brings in the extra threads.
constexpr auto kLongWait = std::chrono::milliseconds(1);

// One thread wakes at most this many others, which takes it some tens of microseconds.
constexpr size_t kMostToRouse = 16;

// Extra threads exit after being idle for this long, which frees their memory.
constexpr auto kIdleTime = std::chrono::seconds(2);

template <class Condition>
void spin_until(const Condition& condition) {
  const auto deadline = Clock::now() + kSpinTime;
  while (!condition() && Clock::now() < deadline) std::this_thread::yield();
}

// What the current thread is doing for the pool.
struct Role {
  unsigned calls = 0;       // the number of nested calls that it is working on
  bool is_waiting = false;  // true if it mostly waits for storage, and so needs no core
};

// Allocates a new helper's thread-local state, and returns false if memory is short. The C++
// runtime allocates a thread's exception state on first use, and aborts if it cannot. So this
// checks that memory is available, and then triggers that allocation at once.
bool prepare_to_help() {
  void* volatile room = std::malloc(64 * kKiB);
  if (room == nullptr) return false;
  std::free(room);
  if (std::uncaught_exceptions() != 0) return false;
  try {
    per_thread<Role>().calls = 1;  // A helper makes calls only from within tasks.
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

struct Abandoned : std::exception {};

// A seat is one thread's place in a call. Each seat has its own contiguous range of tasks to start
// on, so that threads share few pages and cache lines.
struct alignas(kCacheLine) Seat {
  std::atomic<size_t> given = 0;  // how many tasks of its range have been handed out
  bool is_taken = false;          // guarded by the pool's mutex
};

struct Call {
  Call(size_t count, std::span<Seat> its_seats, Threads its_threads,
       const std::function<void(Tasks&)>& its_work)
      : task_count(count), seats(its_seats), threads(its_threads), work(its_work) {}

  Range stretch_of(size_t seat) const {
    return {task_count * seat / seats.size(), task_count * (seat + 1) / seats.size()};
  }

  // Returns a free seat, of which there must be one. The caller has the first seat, and the other
  // threads are spread evenly over the rest.
  size_t take_seat() {
    while (true) {
      last_seated = last_seated % (admitted - 1) + 1;
      const size_t seat = last_seated * seats.size() / admitted;
      if (!std::exchange(seats[seat].is_taken, true)) return seat;
    }
  }

  template <class Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  // A signal handler may fork. The child has none of the helpers, and must not touch the pool.
  bool is_in_forked_child() const { return forks != system::forks(); }

  const unsigned forks = system::forks();
  const size_t task_count;
  const std::span<Seat> seats;
  const Threads threads;
  const std::function<void(Tasks&)>& work;
  std::atomic<size_t> cores = 1;      // Helpers join only while fewer threads than this are busy.
  std::atomic<bool> is_open = false;  // True once helpers have been invited.
  std::atomic<bool> waits_for_storage = false;
  std::atomic<bool> handed_out = false;
  std::atomic<bool> failed = false;
  std::exception_ptr error;

  // The rest changes only under the pool's mutex.
  // The most threads that may work on this call, including the caller.
  size_t admitted = 1;
  // Helpers join only while the process has fewer active threads than this, to save descriptors.
  size_t most_with_files = SIZE_MAX;
  size_t last_seated = 0;
  std::atomic<unsigned> helpers = 0;
  std::condition_variable all_left;
};

class Pool {
 public:
  static Pool& instance() { return kOnly<Pool>.get(); }

  void invite(Call& call, bool waits_for_storage);
  void dismiss(Call& call, const std::function<void()>& poll);

  // These update the counts of busy and waiting threads for the current thread. If it gives up a
  // core, they wake helpers for any open call that can use it.
  void caller_came() { ++busy_; }
  void caller_left(Role& role);
  void starts_waiting(Role& role);

  bool is_crowded_for(const Call& call) const { return busy_ > call.cores; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  size_t room_in(const Call& call) const;
  void rouse(Lock lock);
  void stop_counting(Role& role) { --(std::exchange(role.is_waiting, false) ? waiting_ : busy_); }
  void serve();
  bool help(Lock& lock);
  bool sleep(Lock& lock);

  // Every task reads `busy_`, so it is kept on a cache line that is seldom written.
  alignas(kCacheLine) std::atomic<size_t> busy_ = 0;  // callers and helpers that need a core
  std::atomic<size_t> waiting_ = 0;                   // those that are waiting for storage

  alignas(kCacheLine) std::mutex mutex_;
  std::condition_variable signalled_;
  std::vector<Call*> calls_;
  std::atomic<size_t> open_calls_ = 0;
  std::atomic<size_t> invitations_ = 0;
  size_t started_ = 0;
  size_t kept_ = 0;     // helpers that stay however long they are idle
  size_t looking_ = 0;  // helpers that will look for a call before they sleep
  size_t asleep_ = 0;
  size_t signals_ = 0;  // wake-ups that no sleeping helper has consumed yet
};

class SeatedTasks final : public Tasks {
 public:
  // `poll` is null for a helper. Only helpers leave a call early when too many threads are busy.
  SeatedTasks(Call& call, size_t seat, const std::function<void()>* poll)
      : call_(call), seat_(seat), serving_(seat), stretch_(call.stretch_of(seat)), poll_(poll) {
    if (call.threads.may_wait && call.seats.size() > 1) {
      waits_ = &(per_thread<Waits>() = {{}, system::sleeps_of_thread()});
    }
  }

  std::optional<size_t> take() override {
    checkpoint();
    const bool may_give_way = poll_ == nullptr && !call_.waits_for_storage;
    if (may_give_way && Pool::instance().is_crowded_for(call_)) return std::nullopt;
    while (!call_.handed_out) {
      // Read the counter before incrementing it, to avoid contention on an exhausted seat's cache
      // line.
      if (auto& given = call_.seats[serving_].given; given < stretch_.size()) {
        if (const size_t nth = given++; nth < stretch_.size()) return stretch_.begin + nth;
      }
      serving_ = (serving_ + 1) % call_.seats.size();
      stretch_ = call_.stretch_of(serving_);
      if (serving_ == seat_) call_.handed_out = true;
    }
    return std::nullopt;
  }

  void checkpoint() override {
    if (call_.failed) throw Abandoned();
    if (waits_ != nullptr && (call_.waits_for_storage || waits_->total >= kLongWait)) {
      waits_ = nullptr;
      if (!call_.waits_for_storage) Pool::instance().invite(call_, true);
      Pool::instance().starts_waiting(per_thread<Role>());
    }
    if (poll_ == nullptr || !*poll_ || system::coarse_time() - last_poll_ < kPollInterval) return;
    (*poll_)();
    last_poll_ = system::coarse_time();
  }

  size_t own_start(size_t count) const override { return count * seat_ / call_.seats.size(); }

 private:
  Call& call_;
  size_t seat_;
  size_t serving_;  // the seat whose tasks this thread is taking
  Range stretch_;
  const std::function<void()>* poll_;
  const Waits* waits_ = nullptr;  // null unless this thread is watching for storage waits
  std::chrono::nanoseconds last_poll_ = system::coarse_time();
};

void Pool::invite(Call& call, bool waits_for_storage) {
  const Threads& threads = call.threads;
  const size_t cores = threads.cores != 0 ? threads.cores : system::usable_cpus();
  const size_t limit =
      waits_for_storage || threads.descriptors != 0 ? system::most_descriptors() : 0;
  // A quarter of the descriptor limit is left for the rest of the program. Extra threads join only
  // until the call has one thread for every eight descriptors of that limit.
  const size_t admitted = std::max<size_t>(threads.working, waits_for_storage ? limit / 8 : 0);
  Lock lock(mutex_);
  if (!call.is_open) {
    calls_.push_back(&call);
    call.is_open = true;
    ++open_calls_;
  }
  if (threads.descriptors != 0) call.most_with_files = limit / 4 * 3 / threads.descriptors;
  call.admitted = std::min(admitted, call.seats.size());
  call.cores = std::max<size_t>(threads.working, cores);
  call.waits_for_storage = waits_for_storage;
  kept_ = std::max<size_t>(kept_, threads.working - 1);
  rouse(std::move(lock));
}

void Pool::dismiss(Call& call, const std::function<void()>& poll) {
  const auto all_left = [&] { return call.helpers == 0; };
  spin_until(all_left);
  Lock lock(mutex_);
  open_calls_ -= std::erase(calls_, &call);
  while (!call.all_left.wait_for(lock, kPollInterval, all_left)) {
    lock.unlock();
    if (poll && !call.failed) call.attempt(poll);
    if (call.is_in_forked_child()) return;
    lock.lock();
  }
}

void Pool::caller_left(Role& role) {
  stop_counting(role);
  if (open_calls_ != 0) rouse(Lock(mutex_));
}

void Pool::starts_waiting(Role& role) {
  if (std::exchange(role.is_waiting, true)) return;
  ++waiting_;
  --busy_;
  if (open_calls_ > 1) rouse(Lock(mutex_));
}

// Returns how many more helpers may join the call now.
size_t Pool::room_in(const Call& call) const {
  if (call.handed_out || call.failed) return 0;
  const auto left = [](size_t most, size_t used) { return most - std::min(most, used); };
  return std::min(
      {left(call.admitted, call.helpers + 1), left(call.most_with_files, busy_ + waiting_),
       call.waits_for_storage ? left(std::max<size_t>(call.admitted, call.cores), waiting_)
                              : left(call.cores, busy_)});
}

// Wakes or starts a few helpers, if any call has room for them. Each of them then does the same, so
// the time that a caller spends here does not grow with the number of threads.
void Pool::rouse(Lock lock) {
  size_t room = 0;
  for (const Call* call : calls_) room = std::max(room, room_in(*call));
  const size_t count = std::min(room - std::min(room, looking_), kMostToRouse);
  const size_t woken = std::min(count, asleep_);
  asleep_ -= woken;
  const bool wakes_all = asleep_ == 0 && woken > 1;
  signals_ += woken;
  started_ += count - woken;
  looking_ += count;
  lock.unlock();
  if (room != 0) ++invitations_;
  size_t done = woken;
  try {
    if (wakes_all) signalled_.notify_all();  // This needs only one system call.
    for (size_t i = 0; i < woken && !wakes_all; ++i) signalled_.notify_one();
    for (; done < count; ++done) std::thread(&Pool::serve, this).detach();
  } catch (const std::exception&) {  // Carry on with the threads that did start.
    lock.lock();
    started_ -= count - done;
    looking_ -= count - done;
  }
}

// Joins a call that has room for a helper, and works on it. Returns false if there is no such call.
bool Pool::help(Lock& lock) {
  const auto found = std::ranges::find_if(calls_, [&](Call* one) { return room_in(*one) != 0; });
  if (found == calls_.end()) return false;
  Call& call = **found;
  Role& role = per_thread<Role>();
  const size_t seat = call.take_seat();
  ++call.helpers;
  --looking_;
  role.is_waiting = call.waits_for_storage;
  ++(role.is_waiting ? waiting_ : busy_);
  rouse(std::move(lock));
  call.attempt([&] {
    SeatedTasks tasks(call, seat, nullptr);
    call.work(tasks);
  });
  lock = Lock(mutex_);
  stop_counting(role);
  ++looking_;
  call.seats[seat].is_taken = false;
  if (--call.helpers == 0) call.all_left.notify_all();
  return true;
}

// Sleeps until the helper is woken. Returns false if it has been idle for so long that it should
// exit.
bool Pool::sleep(Lock& lock) {
  --looking_;
  ++asleep_;
  const auto is_signalled = [&] { return signals_ != 0; };
  if (started_ > kept_ && !signalled_.wait_for(lock, kIdleTime, is_signalled) && started_ > kept_) {
    --asleep_;
    return false;
  }
  signalled_.wait(lock, is_signalled);
  --signals_;
  return true;
}

void Pool::serve() {
  const bool is_prepared = prepare_to_help();
  Lock lock(mutex_);
  if (!is_prepared) --looking_;  // A later call tries again.
  while (is_prepared) {
    if (!help(lock)) {
      if (!sleep(lock)) break;
    } else if (std::ranges::none_of(calls_, [&](Call* call) { return room_in(*call) != 0; })) {
      // Spin briefly before sleeping, because another call often follows at once.
      const size_t seen = invitations_;
      lock.unlock();
      spin_until([&] { return invitations_ != seen; });
      lock.lock();
    }
  }
  --started_;
}

}  // namespace

void share(size_t task_count, Threads threads, const std::function<void(Tasks&)>& work,
           const std::function<void()>& poll) {
  const size_t seat_count = std::min<size_t>(threads.working + threads.extra, task_count);
  Seat alone;
  std::vector<Seat> several(seat_count > 1 ? seat_count : 0);
  Call call(task_count, several.empty() ? std::span(&alone, 1) : std::span(several), threads, work);
  Pool& pool = Pool::instance();
  // A task may make a call of its own, and its thread must not be counted twice.
  Role& role = per_thread<Role>();
  if (role.calls++ == 0) pool.caller_came();
  call.attempt([&] {
    if (threads.working > 1 && seat_count > 1) pool.invite(call, false);
    if (threads.polls_at_once) poll();
    SeatedTasks tasks(call, 0, &poll);
    work(tasks);
  });
  if (call.is_open && !call.is_in_forked_child()) pool.dismiss(call, poll);
  if (--role.calls == 0 && !call.is_in_forked_child()) pool.caller_left(role);
  if (call.error) std::rethrow_exception(call.error);
}

void share_each(size_t task_count, Threads threads, const std::function<void(size_t)>& task) {
  const auto work = [&](Tasks& tasks) {
    while (const auto nth = tasks.take()) task(*nth);
  };
  share(task_count, threads, std::cref(work), {});
}

}  // namespace fastchunk
