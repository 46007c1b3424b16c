#include "base/pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/bytes.hpp"
#include "base/per_process.hpp"
#include "base/system.hpp"
#include "base/waiting.hpp"

namespace fastchunk {
namespace {

using Clock = std::chrono::steady_clock;

// Prompt to a person, and rare enough that waiting for Python's lock costs little.
constexpr auto kPollInterval = std::chrono::milliseconds(50);

// Waking a sleeping thread takes about this long, so spinning for it costs at most as much again.
constexpr auto kSpinTime = std::chrono::microseconds(60);

// A thread that has waited this long for storage, in one call, brings in the extra threads.
constexpr auto kLongWait = std::chrono::milliseconds(1);

// Extra threads end after so long without work, and give their memory back.
constexpr auto kIdleTime = std::chrono::seconds(2);

// This clock advances only every few milliseconds, but is cheap enough to read for every chunk.
std::chrono::nanoseconds coarse_time() {
  timespec time{};
#ifdef __APPLE__
  clock_gettime(CLOCK_MONOTONIC_RAW_APPROX, &time);
#else
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
#endif
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

template <class Condition>
void spin_until(const Condition& condition) {
  const auto deadline = Clock::now() + kSpinTime;
  while (!condition() && Clock::now() < deadline) std::this_thread::yield();
}

// The C++ runtime allocates a thread's exception state on first use, and ends the process if it
// cannot. So a new thread uses it at once, having seen that there is room.
bool prepare_to_throw() {
  void* volatile room = std::malloc(64 * kKiB);
  if (room == nullptr) return false;
  std::free(room);
  return std::uncaught_exceptions() == 0;
}

struct Depth {
  unsigned calls = 0;  // that this thread is working on
};

struct Abandoned : std::exception {};

// Each seat starts on its own stretch of tasks, so that threads share few pages and cache lines.
struct alignas(kCacheLine) Seat {
  std::atomic<size_t> next = 0;
  size_t end = 0;
  bool taken = false;  // under the pool's mutex
};

struct Call {
  Call(size_t task_count, std::span<Seat> its_seats, size_t threads,
       const std::function<void(Tasks&)>& its_work)
      : seats(its_seats), work(its_work), admitted(std::min(threads, seats.size())) {
    for (size_t i = 0; i < seats.size(); ++i) {
      seats[i].next = task_count * i / seats.size();
      seats[i].end = task_count * (i + 1) / seats.size();
    }
    seats[0].taken = true;
  }

  // Admitted threads sit evenly spread. Under the pool's mutex.
  Seat* free_seat() const {
    for (size_t i = 1; i < admitted; ++i) {
      if (Seat& seat = seats[i * seats.size() / admitted]; !seat.taken) return &seat;
    }
    return nullptr;
  }

  template <class Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  std::span<Seat> seats;
  const std::function<void(Tasks&)>& work;
  std::atomic<size_t> admitted;       // threads, the caller included
  std::atomic<size_t> most_busy = 1;  // helpers join only while fewer threads than this are working
  std::atomic<bool> is_open = false;  // to helpers
  std::atomic<unsigned> helpers = 0;
  std::atomic<bool> handed_out = false;
  std::atomic<bool> failed = false;
  std::exception_ptr error;
};

class Pool {
 public:
  static Pool& instance() { return kOnly<Pool>.get(); }

  void invite(Call& call, size_t threads, bool are_extra);
  void dismiss(Call& call, const std::function<void()>& poll);
  void caller_left();

  std::atomic<unsigned> busy = 0;  // callers and helpers

 private:
  void serve();
  bool help(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable work_available_;
  std::condition_variable helper_left_;
  std::vector<Call*> calls_;
  std::atomic<size_t> open_calls_ = 0;
  std::atomic<size_t> invitations_ = 0;
  size_t started_ = 0;
  size_t kept_ = 0;  // helpers that stay however long they are idle
};

class SeatedTasks final : public Tasks {
 public:
  // Only the caller polls, and only helpers give way.
  SeatedTasks(Call& call, size_t seat, const std::function<void()>* poll)
      : call_(call), seat_(seat), poll_(poll) {
    if (call.admitted < call.seats.size()) {
      waits_ = &(per_thread<Waits>() = {{}, system::sleeps_of_thread()});
    }
  }

  std::optional<size_t> take() override {
    checkpoint();
    if (poll_ == nullptr && Pool::instance().busy > call_.most_busy) return std::nullopt;
    for (; emptied_ < call_.seats.size(); ++emptied_) {
      Seat& seat = call_.seats[(seat_ + emptied_) % call_.seats.size()];
      if (const size_t task = seat.next++; task < seat.end) return task;
    }
    call_.handed_out = true;
    return std::nullopt;
  }

  void checkpoint() override {
    if (call_.failed) throw Abandoned();
    if (waits_ != nullptr && waits_->total >= kLongWait) {
      waits_ = nullptr;
      // Each thread may have a file open, and most descriptors must be left to the program.
      const size_t most = std::max<size_t>(call_.admitted, system::most_descriptors() / 8);
      Pool::instance().invite(call_, std::min(call_.seats.size(), most), true);
    }
    if (poll_ == nullptr || !*poll_ || coarse_time() - last_poll_ < kPollInterval) return;
    (*poll_)();
    last_poll_ = coarse_time();
  }

 private:
  Call& call_;
  size_t seat_;
  size_t emptied_ = 0;
  const std::function<void()>* poll_;
  const Waits* waits_ = nullptr;  // while there are extra threads to bring in
  std::chrono::nanoseconds last_poll_ = coarse_time();
};

void Pool::invite(Call& call, size_t threads, bool are_extra) {
  const size_t wanted = threads - 1;
  const size_t cpus = system::usable_cpus();
  {
    const std::scoped_lock lock(mutex_);
    if (!call.is_open) {
      calls_.push_back(&call);
      call.is_open = true;
      ++open_calls_;
    }
    call.admitted = threads;
    call.most_busy = std::max(threads, cpus);
    if (!are_extra) kept_ = std::max(kept_, wanted);
    try {
      for (; started_ < wanted; ++started_) std::thread(&Pool::serve, this).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
  }
  ++invitations_;
  for (size_t i = 0; i < wanted && busy + i < call.most_busy; ++i) work_available_.notify_one();
}

void Pool::dismiss(Call& call, const std::function<void()>& poll) {
  const auto all_left = [&] { return call.helpers == 0; };
  spin_until(all_left);
  std::unique_lock lock(mutex_);
  open_calls_ -= std::erase(calls_, &call);
  while (!helper_left_.wait_for(lock, kPollInterval, all_left)) {
    lock.unlock();
    if (poll && !call.failed) call.attempt(poll);
    lock.lock();
  }
}

void Pool::caller_left() {
  --busy;
  if (open_calls_ != 0) work_available_.notify_one();
}

// Works on a call that has room for a helper, if there is one.
bool Pool::help(std::unique_lock<std::mutex>& lock) {
  for (Call* call : calls_) {
    Seat* seat = call->free_seat();
    if (seat == nullptr || call->handed_out || call->failed || busy >= call->most_busy) continue;
    seat->taken = true;
    ++call->helpers;
    ++busy;
    lock.unlock();
    call->attempt([&] {
      per_thread<Depth>().calls = 1;  // A helper makes calls only from within tasks.
      SeatedTasks tasks(*call, seat - call->seats.data(), nullptr);
      call->work(tasks);
    });
    lock.lock();
    --busy;
    seat->taken = false;
    --call->helpers;
    helper_left_.notify_all();
    return true;
  }
  return false;
}

void Pool::serve() {
  const bool prepared = prepare_to_throw();
  std::unique_lock lock(mutex_);
  if (!prepared) {
    --started_;  // a later call tries again
    return;
  }
  while (true) {
    while (!help(lock)) {
      if (started_ <= kept_) {
        work_available_.wait(lock);
      } else if (work_available_.wait_for(lock, kIdleTime) == std::cv_status::timeout &&
                 started_ > kept_) {
        --started_;
        return;
      }
    }
    if (help(lock)) continue;
    // Calls often come one after another.
    const size_t seen = invitations_;
    lock.unlock();
    spin_until([&] { return invitations_ != seen; });
    lock.lock();
  }
}

}  // namespace

void share(size_t task_count, Threads threads, const std::function<void(Tasks&)>& work,
           const std::function<void()>& poll) {
  const size_t seat_count = std::min<size_t>(threads.working + threads.extra, task_count);
  Seat alone;
  std::vector<Seat> several(seat_count > 1 ? seat_count : 0);
  Call call(task_count, several.empty() ? std::span(&alone, 1) : std::span(several),
            threads.working, work);
  Pool& pool = Pool::instance();
  // A task may make a call of its own, and its thread must not be counted twice.
  Depth& depth = per_thread<Depth>();
  if (depth.calls++ == 0) ++pool.busy;
  call.attempt([&] {
    if (call.admitted > 1) pool.invite(call, call.admitted, false);
    SeatedTasks tasks(call, 0, &poll);
    work(tasks);
  });
  if (call.is_open) pool.dismiss(call, poll);
  if (--depth.calls == 0) pool.caller_left();
  if (call.error) std::rethrow_exception(call.error);
}

void share_each(size_t task_count, unsigned threads, const std::function<void(size_t)>& task) {
  const auto work = [&](Tasks& tasks) {
    while (const auto nth = tasks.take()) task(*nth);
  };
  share(task_count, {threads}, std::cref(work), {});
}

}  // namespace fastchunk
