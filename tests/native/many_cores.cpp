#include "many_cores.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <thread>

#include "base/waiting.hpp"
#include "harness.hpp"
#include "read/cache.hpp"
#include "reduce/reduction.hpp"
#include "write/job.hpp"

namespace fastchunk::testing {
namespace {

constexpr unsigned kThreads = 64;

// These are relaxed, so that they do not order the core's threads and hide a race from TSan.
constexpr auto kRelaxed = std::memory_order_relaxed;
std::array<std::atomic<size_t>, 4093> locks_by_address;
thread_local size_t own_wake_ups = 0;

size_t most_locks_of_one_mutex(const std::function<void()>& action) {
  for (auto& count : locks_by_address) count.store(0, kRelaxed);
  action();
  size_t most = 0;
  for (const auto& count : locks_by_address) most = std::max(most, count.load(kRelaxed));
  return most;
}

// Holds each thread that comes until so many have.
class Meeting {
 public:
  explicit Meeting(size_t size) : size_(size) {}

  void join() {
    ++come_;
    for (int turn = 0; come_ < size_; ++turn) {
      REQUIRE(turn < 60'000);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  size_t come() const { return come_; }

 private:
  size_t size_;
  std::atomic<size_t> come_ = 0;
};

// All 128 threads come, though the caller wakes few. Each stays in its own stretch of tasks, so it
// touches another thread's counter only when it changes stretch.
void check_start_of_call() {
  constexpr size_t kAll = 128;
  constexpr size_t kTasks = 100'000;
  for (int turn = 0; turn < 3; ++turn) {
    Meeting meeting(kAll);
    std::atomic<size_t> on_own_stretch = 0;
    const size_t before = own_wake_ups;
    Meeting after_own(kAll);
    const auto work = [&](Tasks& tasks) {
      meeting.join();
      for (size_t i = 0; i < kTasks / kAll; ++i) {
        on_own_stretch += tasks.take() == tasks.own_start(kTasks) + i ? 1 : 0;
      }
      after_own.join();
      while (tasks.take()) {
      }
    };
    const size_t locks = most_locks_of_one_mutex([&] { share(kTasks, {kAll}, work, {}); });
    REQUIRE(own_wake_ups - before <= 16);
    REQUIRE(locks <= 8 * kAll);
    REQUIRE(on_own_stretch == kTasks / kAll * kAll);
  }
}

// Four calls of 16 threads each run at once on 64 cores.
void check_callers_together() {
  Meeting meeting(kThreads);
  const auto call = [&] {
    share_each(16, {.working = 16, .cores = kThreads}, [&](size_t) { meeting.join(); });
  };
  const std::array callers{std::jthread(call), std::jthread(call), std::jthread(call),
                           std::jthread(call)};
}

// While one call's threads wait for storage, another call gets all four cores.
void check_waiting_holds_no_core() {
  Meeting meeting(8);
  const auto wait_for_storage = [&](Tasks& tasks) {
    per_thread<Waits>().total = std::chrono::seconds(1);
    while (tasks.take()) meeting.join();
  };
  const std::jthread waiter(
      [&] { share(4, {.working = 4, .cores = 4, .may_wait = true}, wait_for_storage, {}); });
  while (meeting.come() < 4) std::this_thread::yield();
  share_each(4, {.working = 4, .cores = 4}, [&](size_t) { meeting.join(); });
}

// One shard of many inner chunks is written, read, and read again from a cache.
void check_locks_for_inner_chunks(const std::filesystem::path& path) {
  constexpr int64_t kChunks = 8000;
  constexpr int64_t kLength = 50;
  constexpr size_t kFewLocks = kChunks / 8;
  Encoding encoding{.grid{{kLength}, {0}, {kChunks}}, .chain{{format_named("lz4"), {}}}};
  encoding.shards = {{.axes{{1, kChunks, 2}}, .chain{}}};
  const Selection all = whole({kChunks * kLength});
  const auto targets = targets_of(encoding.grid, all);
  const Runtime runtime{all_kernels()[0], kThreads};
  const Folder folder{path / "", '.'};
  ChunkTable table;
  table.folder = &folder;

  Buffer values(kChunks * kLength);
  std::iota(values.begin(), values.end(), 1);
  const WriteJob write{.encoding = encoding,
                       .targets = *targets,
                       .shape{kChunks * kLength},
                       .values{values.data(), 1, {1}},
                       .runtime = runtime};
  FileSink sink(table, *targets);
  REQUIRE(most_locks_of_one_mutex(
              [&] { WritePlan(write).run(std::array<size_t, 1>{0}, sink, runtime); }) < kFewLocks);

  const auto locks_of_read = [&](Cache* cache) {
    Buffer out(values.size());
    const Job job{.encoding = encoding,
                  .targets = *targets,
                  .table = table,
                  .out{out.data(), 1, {1}},
                  .cache = cache,
                  .runtime = runtime};
    const size_t locks = most_locks_of_one_mutex([&] { run(job); });
    REQUIRE(out == values);
    return locks;
  };
  REQUIRE(locks_of_read(nullptr) < kFewLocks);
  Cache cache(64 * kMiB);
  size_t locks_to_fill = 0;
  while (cache.counts().fills == 0) locks_to_fill = locks_of_read(&cache);  // until it has settled
  REQUIRE(locks_to_fill >= kChunks);  // This shows that locks are being counted.
  REQUIRE(locks_of_read(&cache) < kFewLocks);
}

// Threads share the blocks of one chunk with a checksum, to write it and to read it.
void check_divided_chunk(const std::filesystem::path& path) {
  constexpr int64_t kSize = 4 * kMiB;
  const Encoding encoding{.grid{{kSize}, {0}, {}},
                          .chain{{format_named("blosc"), {.level = 5, .block_size = 1000}},
                                 {format_named("crc32c"), {}}}};
  const Selection all = whole({kSize});
  const auto targets = targets_of(encoding.grid, all);
  const Runtime runtime{.kernels = all_kernels()[0], .cores = kThreads};
  const Folder folder{path / "", '.'};
  ChunkTable table;
  table.folder = &folder;
  Buffer values(kSize);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i * i >> 20;
  const WriteJob write{.encoding = encoding,
                       .targets = *targets,
                       .shape{kSize},
                       .values{values.data(), 1, {1}},
                       .runtime = runtime};
  FileSink sink(table, *targets);
  WritePlan(write).run(std::array<size_t, 1>{0}, sink, runtime);
  Buffer out(kSize);
  run({.encoding = encoding,
       .targets = *targets,
       .table = table,
       .out{out.data(), 1, {1}},
       .runtime = runtime});
  REQUIRE(out == values);
}

// Many cells feed the same slots, and floats of all sizes show any change in their order.
void check_reduction() {
  constexpr int64_t kRows = 1024;
  constexpr int64_t kColumns = 4096;
  std::vector<double> values(kRows * kColumns);
  for (size_t i = 0; i < values.size(); ++i) values[i] = 1.0 / double(1 + i * i % 1009);
  const Encoding encoding{.grid{{kRows, kColumns}, {0, 1}, {}}, .element_size = 8, .chain{}};
  const Blob blob{Blob::Kind::memory,
                  {reinterpret_cast<uint8_t*>(values.data()), 8 * values.size()}};
  const Share share{&encoding, {}, whole({kRows, kColumns}), [&](Job job) {
                      job.table.blobs = {&blob, 1};
                      run(job);
                    }};
  const auto sums_with = [&](unsigned threads) {
    std::vector<double> sums(kColumns);
    Reduction reduction{.type = Number::f8, .slots = kColumns, .slot_strides{0, 1}};
    reduction.measures.push_back({.statistic = Statistic::sum,
                                  .type = Number::f8,
                                  .totals = reinterpret_cast<uint8_t*>(sums.data())});
    reduce(reduction, {&share, 1}, {all_kernels()[0], threads});
    REQUIRE(reduction.done == values.size());
    return sums;
  };
  const std::vector<double> sums = sums_with(kThreads);
  REQUIRE(sums == sums_with(1));
  double expected = 0;
  for (int64_t row = 0; row < kRows; ++row) expected += values[row * kColumns + 7];
  REQUIRE(std::abs(sums[7] - expected) < 1e-9);
}

}  // namespace

size_t check_many_cores(const std::filesystem::path& folder) {
  const Tuning usual = tuning();
  tuning().per_thread = 4 * kKiB;
  check_start_of_call();
  check_callers_together();
  check_waiting_holds_no_core();
  check_locks_for_inner_chunks(folder / "shard");
  check_divided_chunk(folder / "divided");
  check_reduction();
  tuning() = usual;
  return 6;
}

// The mangled names are those of std::condition_variable's notify_one and std::thread's detach.
extern "C" {

int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
void __real__ZNSt18condition_variable10notify_oneEv(void* variable);
void __real__ZNSt6thread6detachEv(void* thread);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  const size_t place = reinterpret_cast<uintptr_t>(mutex) % locks_by_address.size();
  locks_by_address[place].fetch_add(1, kRelaxed);
  return __real_pthread_mutex_lock(mutex);
}

void __wrap__ZNSt18condition_variable10notify_oneEv(void* variable) {
  ++own_wake_ups;
  __real__ZNSt18condition_variable10notify_oneEv(variable);
}

void __wrap__ZNSt6thread6detachEv(void* thread) {
  ++own_wake_ups;
  __real__ZNSt6thread6detachEv(thread);
}
}

}  // namespace fastchunk::testing
