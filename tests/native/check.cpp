// The core's checks that need no Python, for emulators and ThreadSanitizer.
#include <lz4.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "base/pool.hpp"
#include "base/system.hpp"
#include "harness.hpp"
#include "many_cores.hpp"
#include "read/cache.hpp"
#include "read/read_ahead.hpp"
#include "slow_storage.hpp"
#include "write/job.hpp"

using namespace fastchunk;
using namespace fastchunk::testing;

namespace {

std::atomic<size_t> passed = 0;

Buffer contents(const std::filesystem::path& path) {
  Buffer bytes(std::filesystem::file_size(path));
  REQUIRE(std::ifstream(path).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)));
  return bytes;
}

Buffer by_liblz4(const Buffer& data) {
  Buffer block(LZ4_compressBound(data.size()));
  block.resize(LZ4_compress_default(reinterpret_cast<const char*>(data.data()),
                                    reinterpret_cast<char*>(block.data()), data.size(),
                                    block.size()));
  return block;
}

// Chunks that other libraries wrote decode to what they were given.
void check_samples(const std::filesystem::path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder / "stored")) {
    const Buffer input = contents(entry.path());
    const Buffer expected = contents(folder / "decoded" / entry.path().filename());
    for (const Kernels* kernels : all_kernels()) {
      for (const Route route : kRoutes) {
        REQUIRE(decode(Sample(input), *kernels, route) == part_of(expected, route));
        ++passed;
      }
    }
  }
}

// How a near match is copied depends on the width of a vector.
void check_near_matches() {
  for (size_t period = 1; period <= 140; ++period) {
    Buffer expected(1000);
    for (size_t i = 0; i < expected.size(); ++i) expected[i] = i < 600 ? i % period : i * i >> 3;
    Buffer input{999 % 256, 999 / 256, 0, 0, 0, 255};
    const Buffer block = by_liblz4(expected);
    input.insert(input.end(), block.begin(), block.end());
    Sample sample(input);
    sample.step.format = format_named("lz4_block");
    for (const Kernels* kernels : all_kernels()) {
      REQUIRE(decode(sample, *kernels, Route::in_place) == expected);
      ++passed;
    }
  }
}

// Decodes a random grid of LZ4 or raw chunks, in either byte order, into a destination that may
// have a gap after each row.
void check_grid(unsigned seed) {
  std::mt19937 random(seed);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  const int64_t element = 1 << up_to(3);
  const int64_t rows = up_to(60);
  const int64_t columns = up_to(300);
  const int64_t chunk_rows = up_to(40);
  const int64_t chunk_columns = up_to(columns);
  const int64_t stride = (columns + up_to(2) - 1) * element;
  const bool compressed = up_to(2) == 1;
  const int64_t flip = up_to(2) == 1 ? element - 1 : 0;

  Buffer expected(rows * stride);
  std::vector<Buffer> chunks;
  for (int64_t top = 0; top < rows; top += chunk_rows) {
    for (int64_t left = 0; left < columns; left += chunk_columns) {
      Buffer chunk(chunk_rows * chunk_columns * element);
      for (int64_t i = 0; i < std::ssize(chunk); ++i) {
        chunk[i] = random() % 3 + 1;
        const int64_t row = top + i / element / chunk_columns;
        const int64_t column = left + i / element % chunk_columns;
        if (row < rows && column < columns) {
          expected[row * stride + column * element + (i % element ^ flip)] = chunk[i];
        }
      }
      chunks.push_back(compressed ? by_liblz4(chunk) : chunk);
    }
  }

  const size_t damaged_chunk = random() % (4 * chunks.size());
  if (damaged_chunk < chunks.size()) chunks[damaged_chunk].pop_back();
  std::vector<Blob> blobs;
  for (const Buffer& chunk : chunks) blobs.push_back({.kind = Blob::Kind::memory, .memory = chunk});
  const Encoding encoding{.grid{{chunk_rows, chunk_columns}, {0, 1}, {}},
                          .element_size = size_t(element),
                          .chain{{format_named(compressed ? "lz4_block" : "raw"), {}}}};
  const Selection all = whole({rows, columns});
  const auto targets = targets_of(encoding.grid, all);
  Buffer out(expected.size());
  Job job{.encoding = encoding,
          .targets = *targets,
          .out{out.data(), size_t(element), {stride, element}},
          .runtime{all_kernels()[seed % all_kernels().size()],
                   seed % 10 == 0 ? 64 : unsigned(up_to(8))}};
  job.table.blobs = blobs;
  std::vector<size_t> places;
  for (int64_t i = 0; i < element; ++i) places.push_back(i ^ flip);
  if (flip != 0) job.conversion.emplace_back(places);
  try {
    run(job);
    REQUIRE(damaged_chunk >= chunks.size() && out == expected);
  } catch (const Failure& failure) {
    REQUIRE(failure.chunk == damaged_chunk);
  }
  ++passed;
}

// Large entries share slabs, whose slots are used again once no thread reads from them.
void check_cache_slots() {
  constexpr size_t kSize = 300 * kKiB + 1;
  Cache cache(16 * kSize, kSize);
  const auto churn = [&](unsigned seed) {
    std::minstd_rand random(seed);
    for (int turn = 0; turn < 300; ++turn) {
      const auto value = static_cast<uint8_t>(random() % 40);
      const auto data = cache.get(std::to_string(value), {}, kSize,
                                  [&](uint8_t* to) { std::memset(to, value, kSize); });
      if (turn % 100 == 99) cache.clear();
      REQUIRE(data[0] == value && data[kSize / 2] == value && data[kSize - 1] == value);
      ++passed;
    }
  };
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= 4; ++seed) threads.emplace_back(churn, seed);
  for (std::thread& thread : threads) thread.join();
}

// The tightest limit counts, in either version of cgroups, even if an ancestor sets it.
void check_cgroup_memory(const std::filesystem::path& root) {
  const auto put = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  std::filesystem::remove_all(root);
  put("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  REQUIRE(!system::cgroup_memory(root));
  put("sys/fs/cgroup/job/memory.max", "5000000000\n");
  REQUIRE(system::cgroup_memory(root) == size_t{5000000000});
  put("sys/fs/cgroup/job/memory.high", "2000\n");
  REQUIRE(system::cgroup_memory(root) == size_t{2000});
  put("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "1000\n");
  REQUIRE(system::cgroup_memory(root) == size_t{1000});
  ++passed;
}

// Callers write their own rows of shared shards, and read them back through one small cache.
class SharedArray {
 public:
  static constexpr int64_t kRows = 16;

  explicit SharedArray(const std::filesystem::path& folder) : folder_{folder / "", '.'} {
    std::filesystem::remove_all(folder);
    encoding_.shards = {{.axes{{1, 4, 4}, {1, 2, 2}}, .chain{{format_named("crc32c"), {}}}}};
  }

  void check(int64_t row, unsigned seed) {
    const Runtime runtime{all_kernels()[seed % all_kernels().size()], seed % 4 + 1};
    std::vector<uint16_t> values(kColumns);
    for (size_t i = 0; i < values.size(); ++i) values[i] = seed * 7 + i / (seed % 9 + 1);
    const Selection one{{{{.indices{row}, .count = 1}, true}, {{.count = kColumns}}}};
    const auto written = targets_of(encoding_.grid, one);
    const View source{reinterpret_cast<uint8_t*>(values.data()), 2, {2}};
    const WriteJob write{.encoding = encoding_,
                         .targets = *written,
                         .shape{kRows, kColumns},
                         .values = source,
                         .runtime = runtime};
    ChunkTable table;
    table.folder = &folder_;
    FileSink sink(table, *written);
    WritePlan(write).run(std::array<size_t, 2>{0, 1}, sink, runtime);
    // A file is cached only once its timestamp is old enough.
    if (seed % 8 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(30));

    constexpr int64_t kBox = 700;
    const std::array<int64_t, 6> starts{row, 0, row, 450, row, kColumns - kBox};
    const Boxes boxes{starts, 3, {1, kBox}, {}};
    const auto targets = targets_of(encoding_.grid, boxes);
    std::vector<float> out(3 * kBox);
    table.shard_indexes = &indexes_;
    const View view{reinterpret_cast<uint8_t*>(out.data()), 4, {4 * kBox, 4 * kBox, 4}};
    const Job job{
        .encoding = encoding_,
        .targets = *targets,
        .table = table,
        .conversion{Operation(Arithmetic{Arithmetic::Kind::cast, Number::u2, Number::f4, 0, 0})},
        .out = view,
        .cache = &cache_,
        .runtime = runtime};
    for (int again = 0; again < 2; ++again) {
      run(job);
      for (size_t i = 0; i < out.size(); ++i) {
        REQUIRE(out[i] == values[starts[i / kBox * 2 + 1] + i % kBox]);
      }
    }
    REQUIRE(cache_.counts().bytes <= kBudget);
    ++passed;
  }

  size_t cache_fills() { return cache_.counts().fills; }

 private:
  static constexpr int64_t kColumns = 1900;
  static constexpr size_t kBudget = 12000;

  Folder folder_;
  Encoding encoding_{.grid{{2, 500}, {0, 1}, {4, 2}},
                     .element_size = 2,
                     .chain{{format_named("blosc"),
                             {.element_size = 2, .level = 5, .shuffle = Options::Shuffle::bytes}}}};
  Cache cache_{kBudget};
  Cache indexes_{kBudget};
};

// Threads miss, fill, evict and clear at once. Each gets the bytes of its own key and version.
void check_cache(Cache& cache, unsigned seed) {
  for (unsigned turn = 0; turn < 50; ++turn) {
    const uint8_t key = (seed + turn) % 5;
    const uint8_t version = turn / 20;
    const auto data = cache.get(std::string(1, char(key)), {version}, 1000,
                                [&](uint8_t* to) { std::memset(to, key * 16 + version, 1000); });
    REQUIRE(std::count(data.get(), data.get() + 1000, key * 16 + version) == 1000);
  }
  if (seed % 10 == 0) cache.clear();
  ++passed;
}

// Callers read one array's chunks in order through one default cache. Each read goes together with
// the next one, as the parts of a virtual dataset do.
class ReadInOrder {
 public:
  ReadInOrder() {
    Arena arena;
    for (int64_t row = 0; row < kRows; ++row) {
      const std::vector<uint8_t> values(kColumns, row);
      MemorySupply supply(values.data());
      const Bytes chunk = encode_chain(encoding_.chain, supply, kColumns, arena, *all_kernels()[0]);
      stored_.emplace_back(chunk.begin(), chunk.end());
    }
  }

  void check(unsigned seed) {
    const Runtime runtime{all_kernels()[0], seed % 4 + 1};
    const std::array shape{kRows, kColumns};
    for (int64_t row = 0; row < kRows; ++row) {
      std::vector<Selection> selections{{{{{.indices{row}, .count = 1}}, {{.count = kColumns}}}}};
      if (const auto ahead = plan_read_ahead(cache_, encoding_, selections[0], shape, runtime)) {
        selections.push_back(*ahead);
        ++planned_;
      }
      std::array<std::unique_ptr<Targets>, 2> targets;
      std::array<std::vector<uint8_t>, 2> outs;
      std::array<std::vector<Blob>, 2> blobs;
      std::vector<Job> jobs;
      for (size_t i = 0; i < selections.size(); ++i) {
        targets[i] = targets_of(encoding_.grid, selections[i]);
        outs[i].resize(kColumns);
        for (size_t nth = 0; nth < targets[i]->chunks().size(); ++nth) {
          blobs[i].push_back({Blob::Kind::memory, stored_[targets[i]->chunks()[nth][0]]});
        }
        jobs.push_back({.encoding = encoding_,
                        .targets = *targets[i],
                        .out{outs[i].data(), 1, {1, 1}},
                        .cache = &cache_,
                        .runtime = runtime});
        jobs.back().table.blobs = blobs[i];
      }
      run_together(jobs, runtime, [](size_t, const Job& job) { run(job); });
      REQUIRE(std::ranges::count(outs[0], row) == kColumns);
    }
    ++passed;
  }

  size_t planned() const { return planned_; }

 private:
  static constexpr int64_t kRows = 12;
  static constexpr int64_t kColumns = 300;

  Encoding encoding_{.grid{{1, kColumns}, {0, 1}, {}}, .chain{{format_named("lz4"), {}}}};
  std::vector<std::vector<uint8_t>> stored_;
  Cache cache_{4000, kColumns, true};
  std::atomic<size_t> planned_ = 0;
};

// Every task is done exactly once, and an exception from the poll ends a call that never would.
void check_pool(unsigned seed) {
  std::vector<int> done(seed % 100 + 1);
  const auto count = [&](Tasks& tasks) {
    while (const auto task = tasks.take()) ++done[*task];
  };
  share(done.size(), {seed % 7 + 1}, count, {});
  REQUIRE(std::ranges::count(done, 1) == std::ssize(done));
  if (seed % 50 == 0) {
    const auto endless = [](Tasks& tasks) {
      while (true) tasks.checkpoint();
    };
    try {
      share(4, {4}, endless, [] { throw 7; });
      REQUIRE(false);
    } catch (int) {
    }
  }
  ++passed;
}

#ifdef __linux__
// An array with an uncompressed file for each byte of it.
class ArrayOfFiles {
 public:
  static constexpr int64_t kFiles = 100;

  explicit ArrayOfFiles(const std::filesystem::path& folder) : folder_{folder / "", '.'} {
    std::filesystem::remove_all(folder);
    for (int64_t i = 0; i < kFiles; ++i) values_.push_back(i + 1);
    table_.folder = &folder_;
  }

  void write(unsigned threads) {
    const Runtime runtime{all_kernels()[0], threads};
    const WriteJob job{.encoding = encoding_,
                       .targets = *targets_,
                       .shape{kFiles},
                       .values{values_.data(), 1, {1}},
                       .runtime = runtime};
    std::vector<size_t> blobs(kFiles);
    std::iota(blobs.begin(), blobs.end(), 0);
    FileSink sink(table_, *targets_);
    WritePlan(job).run(blobs, sink, runtime);
    for (int64_t i = 0; i < kFiles; ++i) REQUIRE(contents(path_of(i)) == Buffer{values_[i]});
  }

  void read(unsigned threads) const {
    Buffer out(kFiles);
    run({.encoding = encoding_,
         .targets = *targets_,
         .table = table_,
         .out{out.data(), 1, {1}},
         .runtime{all_kernels()[0], threads}});
    REQUIRE(out == values_);
  }

  std::string path_of(int64_t index) const { return folder_.prefix + std::to_string(index); }

 private:
  Folder folder_;
  Buffer values_;
  ChunkTable table_;
  Encoding encoding_{.grid{{1}, {0}, {}}, .element_size = 1};
  Selection all_ = whole({kFiles});
  std::unique_ptr<Targets> targets_ = targets_of(encoding_.grid, all_);
};

// Tries for at least a minute, so that the result does not depend on how busy the machine is.
bool eventually(const std::function<bool()>& condition) {
  for (int attempt = 0; attempt < 600; ++attempt) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return false;
}

// Extra threads join a call that waits for files, pass their errors on, and end once they are idle.
// This must run before other checks have started helpers that stay.
void check_threads_that_wait(const std::filesystem::path& folder) {
  const auto count_threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto threads_before = count_threads();
  const Tuning usual = tuning();
  tuning().per_thread = SIZE_MAX;  // No job has enough work for a second thread.
  constexpr unsigned kAutomatic = 0;

  ArrayOfFiles array(folder);
  REQUIRE(most_waiting_during([&] { array.write(1); }) == 1);
  REQUIRE(most_waiting_during([&] { array.read(1); }) == 1);
  REQUIRE(eventually([&] { return most_waiting_during([&] { array.write(kAutomatic); }) >= 4; }));
  REQUIRE(eventually([&] { return most_waiting_during([&] { array.read(kAutomatic); }) >= 4; }));

  most_waiting_during([&] {
    std::array<std::jthread, 4> callers;
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int turn = 0; turn < 10; ++turn) array.read(kAutomatic);
      });
    }
  });

  constexpr size_t kDamaged = 70;
  std::filesystem::resize_file(array.path_of(kDamaged), 2);
  most_waiting_during([&] {
    try {
      array.read(kAutomatic);
      REQUIRE(false);
    } catch (const Failure& failure) {
      REQUIRE(failure.chunk == kDamaged);
    }
  });

  REQUIRE(eventually([&] { return count_threads() <= threads_before; }));
  REQUIRE(eventually([&] { return most_waiting_during([&] { array.write(kAutomatic); }) >= 4; }));
  tuning() = usual;
  ++passed;
}
#endif

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  check_samples(argv[1]);
  REQUIRE(passed != 0);
  check_near_matches();
  check_cache_slots();
  check_cgroup_memory(std::filesystem::path(argv[1]) / "cgroups");
#ifdef __linux__
  check_threads_that_wait(std::filesystem::path(argv[1]) / "slow");
  passed += check_many_cores(std::filesystem::path(argv[1]) / "cores");
#endif
  SharedArray shared(std::filesystem::path(argv[1]) / "written");
  Cache cache(4000);
  ReadInOrder in_order;
  for (const size_t streaming_from : {size_t{0}, SIZE_MAX}) {
    tuning() = {.piece = 1000, .block = 500, .per_thread = 64, .streaming_from = streaming_from};
    for (const unsigned callers : {1, 3, 16}) {
      std::vector<std::thread> threads;  // Apple's C++ library may lack std::jthread.
      for (unsigned caller = 0; caller < callers; ++caller) {
        threads.emplace_back([&, caller] {
          for (unsigned seed = caller; seed < 200; seed += callers) {
            check_grid(seed);
            check_pool(seed);
            check_cache(cache, seed);
            shared.check(caller, seed);
            in_order.check(seed);
          }
        });
      }
      for (std::thread& thread : threads) thread.join();
    }
  }
  REQUIRE(shared.cache_fills() != 0);
  REQUIRE(in_order.planned() != 0);
  for (const Kernels* kernels : all_kernels()) std::printf("[%s] ", kernels->name);
  std::printf("\n%zu passed, 0 failed\n", passed.load());
}
