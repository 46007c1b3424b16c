// A shard of raw 4-byte chunks, lying within a larger buffer, with its index at its end. A chunk
// must come from exactly where its entry says, within the shard, or the read must be refused.
#include "harness.hpp"

using namespace fastchunk;
using namespace fastchunk::testing;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kChunks = 3;
  constexpr size_t kChunkSize = 4;
  constexpr size_t kIndexSize = 16 * kChunks;
  constexpr size_t kAround = 8;
  if (size < kIndexSize + 2 * kAround) return 0;
  const bool nested = data[0] % 2 != 0;
  const Bytes shard = nested ? Bytes(data + kAround, size - 2 * kAround) : Bytes(data, size);

  std::array<uint64_t, 2 * kChunks> entries{};
  std::memcpy(entries.data(), shard.last(kIndexSize).data(), kIndexSize);
  Buffer expected;
  std::vector<Extent> extents;
  for (size_t i = 0; i < kChunks; ++i) {
    extents.push_back(
        {int64_t(i), 0, shard.data() - data, nested ? int64_t(shard.size()) : Extent::kWhole});
    const uint64_t offset = entries[2 * i];
    const uint64_t length = entries[2 * i + 1];
    if ((offset & length) == UINT64_MAX) {
      expected.resize(expected.size() + kChunkSize);
    } else if (length == kChunkSize && offset <= shard.size() - kChunkSize) {
      expected.insert(expected.end(), &shard[offset], &shard[offset] + kChunkSize);
    }
  }

  Buffer out(kChunks * kChunkSize, 0xAA);
  const Blob blob{.kind = Blob::Kind::memory, .memory = {data, size}};
  const Encoding encoding{.grid{{kChunkSize}, {0}, {kChunks}},
                          .shards{{.axes{{1, kChunks, 2}}, .chain{}}}};
  const Selection all = whole({std::ssize(out)});
  const auto targets = targets_of(encoding.grid, all);
  Job job{.encoding = encoding,
          .targets = *targets,
          .out{out.data(), 1, {1}},
          .runtime{&selected_kernels()}};
  job.table.blobs = {&blob, 1};
  job.table.extents = extents;
  try {
    run(job);
    REQUIRE(out == expected);
  } catch (const Failure&) {
    REQUIRE(expected.size() != out.size());
  }
  return 0;
}
