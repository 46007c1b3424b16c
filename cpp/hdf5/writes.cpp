#include "hdf5/writes.hpp"

#include <numeric>
#include <utility>

#include "codecs/element_reader.hpp"

namespace fastchunk::hdf5 {
namespace {

OldBlob old_chunk(const Dataset& dataset, const Encoding& encoding, Position chunk, Arena& arena) {
  const std::vector<int64_t> corner = corner_of(chunk, encoding.grid);
  const size_t size = dataset.stored_size(corner);
  if (size == 0) return {};
  const std::span memory(arena.take(size), size);
  const auto skipped = dataset.read(corner, memory);
  return skipped ? OldBlob{nullptr, memory, *skipped} : OldBlob{};
}

Bytes without_filters(const Encoding& encoding, Bytes stored, uint32_t skipped, Arena& arena,
                      const Kernels& kernels) {
  const size_t size = encoding.chunk_size();
  uint8_t* values = arena.take(size);
  ElementReader(encoding.chain, 0, {}, Input(stored), {size}, values, arena, kernels).read_all();
  std::vector<Step> rest;
  for (size_t nth = 0; nth < encoding.chain.size(); ++nth) {
    if ((skipped >> nth & 1) == 0) rest.push_back(encoding.chain[nth]);
  }
  MemorySupply supply(values);
  return encode_chain(rest, supply, size, arena, kernels);
}

template <class Action>
void blaming(size_t chunk, const Action& action) {
  try {
    action();
  } catch (Failure& failure) {
    failure.chunk = chunk;
    throw;
  }
}

}  // namespace

// A chunk that replaces an old one keeps its mask of skipped filters, and is encoded again without
// those. The mask cannot be changed safely: HDF5 remembers the old one in memory, and leaves it on
// disk if the chunk's size stays the same.
void store(const Dataset& dataset, const Encoding& encoding, Position chunk, Bytes stored,
           bool is_new, const Kernels& kernels) {
  Arena arena;
  const bool may_have_mask = !is_new && !encoding.chain.empty();
  const uint32_t skipped = may_have_mask ? old_chunk(dataset, encoding, chunk, arena).skipped : 0;
  if (skipped != 0) stored = without_filters(encoding, stored, skipped, arena, kernels);
  dataset.write(corner_of(chunk, encoding.grid), stored, skipped);
}

void write(const Dataset& dataset, const WriteJob& job, std::span<const size_t> batches) {
  const WritePlan plan(job);
  const Positions& chunks = job.targets.blobs();
  const bool is_new = dataset.has_no_index();
  MemorySink encoded;
  const auto store_encoded = [&] {
    for (const auto& entry : std::exchange(encoded.slots, {})) {
      const MemorySink::Slot& slot = entry.second;
      if (!slot.bytes) continue;  // It is empty, and was never stored.
      blaming(entry.first, [&] {
        const Bytes stored(slot.bytes.get(), slot.size);
        store(dataset, job.encoding, chunks[entry.first], stored, is_new, *job.runtime.kernels);
      });
    }
  };
  Runtime runtime = job.runtime;
  runtime.poll = store_encoded;
  runtime.polls_at_once = true;
  Arena olds;
  size_t first = 0;
  for (const size_t length : batches) {
    std::vector<size_t> batch(length);
    std::iota(batch.begin(), batch.end(), std::exchange(first, first + length));
    MemorySink sink;
    olds.reset();
    for (const size_t chunk : batch) {
      MemorySink::Slot& slot = sink.slots[chunk];
      if (is_new || !plan.needs_old(chunk)) continue;
      blaming(chunk, [&] {
        const OldBlob old = old_chunk(dataset, job.encoding, chunks[chunk], olds);
        slot = {old.memory, old.skipped};
      });
    }
    plan.run(batch, sink, runtime);
    encoded.slots = std::move(sink.slots);
  }
  store_encoded();
}

}  // namespace fastchunk::hdf5
