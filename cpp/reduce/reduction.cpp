#include "reduce/reduction.hpp"

#include <condition_variable>
#include <list>
#include <mutex>

#include "base/failure.hpp"
#include "reduce/cell_consumer.hpp"

namespace fastchunk {
namespace {

// No cell is begun while the partial totals take this much, or while this many wait to be joined.
constexpr size_t kMostPartialBytes = 128 * kMiB;
constexpr size_t kMostCellsUnderWay = 512;
constexpr auto kBetweenCheckpoints = std::chrono::milliseconds(5);

// Hands out the cells in order, and joins the totals of those that share slots in that same order.
class CellQueue {
 public:
  struct Entry {
    size_t share;
    Cell cell;
    size_t size;
    std::unique_ptr<Partial> partial;
    bool is_ready = false;  // It has been reduced, and nobody is joining it yet.
  };
  using Ticket = std::list<Entry>::iterator;

  CellQueue(const Reduction& reduction, std::span<const Share> shares, size_t whole,
            const Kernels& kernels)
      : reduction_(reduction), shares_(shares), kernels_(kernels) {
    for (const Share& share : shares) {
      size_ += cells_.emplace_back(reduction, share, whole).size();
    }
  }

  size_t size() const { return size_; }

  // It must be called once for each cell.
  Ticket begin_next(Tasks& tasks) {
    std::unique_lock lock(mutex_);
    const auto has_room = [&] {
      return bytes_ < kMostPartialBytes && under_way_.size() < kMostCellsUnderWay;
    };
    while (!joined_.wait_for(lock, kBetweenCheckpoints, has_room)) {
      lock.unlock();
      tasks.checkpoint();
      lock.lock();
    }
    Entry entry{share_, cells_[share_][nth_], 0, nullptr};
    if (++nth_ == cells_[share_].size()) {
      ++share_;
      nth_ = 0;
    }
    if (spares_.empty()) spares_.push_back(std::make_unique<Partial>(reduction_, kernels_));
    entry.partial = std::move(spares_.back());
    spares_.pop_back();
    entry.size =
        std::max(Partial::size_for(reduction_, entry.cell.slots), entry.partial->capacity());
    bytes_ += entry.size;
    return under_way_.insert(under_way_.end(), std::move(entry));
  }

  // Joins this cell's totals if it is their turn, and then those of any that have waited for them.
  void finish(Ticket finished) {
    std::unique_lock lock(mutex_);
    finished->is_ready = true;
    for (auto next = next_to_join(); next != under_way_.end(); next = next_to_join()) {
      next->is_ready = false;
      lock.unlock();
      next->partial->add_to_result(next->cell, shares_[next->share].encoding->grid.order);
      lock.lock();
      bytes_ -= next->size;
      spares_.push_back(std::move(next->partial));
      under_way_.erase(next);
      joined_.notify_all();
    }
  }

 private:
  Ticket next_to_join() {
    for (auto entry = under_way_.begin(); entry != under_way_.end(); ++entry) {
      const auto meets = [&](const Entry& earlier) { return earlier.cell.meets(entry->cell); };
      if (entry->is_ready && std::none_of(under_way_.begin(), entry, meets)) return entry;
    }
    return under_way_.end();
  }

  const Reduction& reduction_;
  std::span<const Share> shares_;
  const Kernels& kernels_;
  std::vector<Cells> cells_;
  size_t size_ = 0;

  std::mutex mutex_;
  std::condition_variable joined_;
  size_t share_ = 0;
  size_t nth_ = 0;
  size_t bytes_ = 0;
  std::list<Entry> under_way_;
  std::vector<std::unique_ptr<Partial>> spares_;
};

void reduce_cell(Reduction& reduction, const Share& share, CellQueue::Entry& entry,
                 CellConsumer& consumer, const Runtime& runtime) {
  const Grid& grid = share.encoding->grid;
  const auto targets = targets_of(grid, entry.cell.selection);
  consumer.start_cell(entry.cell, grid, *entry.partial);
  const View nowhere{nullptr, size_of(reduction.type), std::vector<int64_t>(grid.rank())};
  const Job job{
      .encoding = *share.encoding,
      .targets = *targets,
      .conversion = share.conversion,
      .out = nowhere,
      .runtime = runtime,
      .consumer = &consumer,
  };
  try {
    share.read(job);
  } catch (Failure& failure) {
    const Position position = targets->chunks()[failure.chunk];
    failure.position.assign(position.begin(), position.end());
    failure.job = entry.share;
    throw;
  }
  reduction.done += job.out_size() / job.out.element_size;
}

}  // namespace

void reduce(Reduction& reduction, std::span<const Share> shares, const Runtime& runtime) {
  size_t whole = 0;
  size_t work = 0;
  Needs needs;
  for (const Share& share : shares) {
    const size_t size = std::min(decoded_size(share), SIZE_MAX / 64 / shares.size());
    whole += size;
    work += size * std::min<size_t>(decoding_cost(share.encoding->chain), 32) + kCostOfChunk;
    needs.bytes = std::max(needs.bytes, share.encoding->chunk_size());
    needs.uses_files |= share.uses_files;
  }
  needs.descriptors = needs.uses_files ? 2 : 0;
  CellQueue queue(reduction, shares, whole, *runtime.kernels);
  const auto reduce_some = [&](Tasks& tasks) {
    Runtime own = runtime.within_tasks(queue.size());
    own.threads = 1;
    own.poll = [&] { tasks.checkpoint(); };
    const auto consumer = std::make_unique<CellConsumer>(reduction, *runtime.kernels);
    while (tasks.take()) {
      const auto entry = queue.begin_next(tasks);
      reduce_cell(reduction, shares[entry->share], *entry, *consumer, own);
      queue.finish(entry);
    }
  };
  if (queue.size() == 0) return;
  share(queue.size(), threads_for(work, runtime, needs), std::cref(reduce_some), runtime.poll);
}

}  // namespace fastchunk
