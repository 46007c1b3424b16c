// Boxes and points, which must first be sorted into their chunks.
#include <numeric>
#include <utility>

#include "base/pool.hpp"
#include "geometry/targets.hpp"

namespace fastchunk {
namespace {

// A batch of this many boxes or points takes about as long as waking several threads.
constexpr size_t kLeastBatch = 8192;

// Returns index / length. It uses 32-bit division if both fit, because that is several times faster
// on many CPUs.
int64_t quotient(int64_t index, int64_t length) {
  return (index | length) >> 32 == 0 ? uint32_t(index) / uint32_t(length) : index / length;
}

// Targets that are sorted into their chunks, in time that is linear in their count.
template <class Item>
class GroupedTargets : public Targets {
 public:
  size_t queries_in(size_t chunk) const override { return items_in(chunk).size(); }

 protected:
  using Targets::Targets;

  // Groups the items of `count` boxes or points by chunk. `each(range, emit)` must call
  // `emit(position of a chunk, item)` for every item of the boxes or points in `range`. Threads
  // first collect the items of one batch each, and then copy them to their chunks' lists.
  template <class Each>
  void group(size_t count, unsigned threads, const Each& each) {
    const size_t batch_count = std::clamp<size_t>(count / kLeastBatch, 1, threads);
    std::vector<Batch> batches(batch_count, Batch{Numbering(grid_.rank())});
    share_each(batch_count, {threads}, [&](size_t nth) {
      Batch& batch = batches[nth];
      const Range range{count * nth / batch_count, count * (nth + 1) / batch_count};
      batch.items.reserve(range.size());
      each(range, [&](Position chunk, const Item& item) {
        const size_t number = batch.chunks.number(chunk);
        if (number == batch.next.size()) batch.next.push_back(0);
        ++batch.next[number];
        batch.items.emplace_back(number, item);
      });
    });
    assign_places(batches);
    items_ = std::make_unique_for_overwrite<Item[]>(starts_.back());
    share_each(batch_count, {threads}, [&](size_t nth) {
      Batch batch = std::move(batches[nth]);
      for (const auto& [number, item] : batch.items) items_[batch.next[number]++] = item;
    });
  }

  std::span<const Item> items_in(size_t chunk) const {
    const size_t given = as_given(chunk);
    return {&items_[starts_[given]], starts_[given + 1] - starts_[given]};
  }

 private:
  struct alignas(kCacheLine) Batch {
    Numbering chunks;
    std::vector<std::pair<size_t, Item>> items{};  // each with its chunk's number in this batch
    // For each chunk of the batch, this first holds its number of items. After `assign_places`, it
    // holds the index in `items_` for the chunk's next item.
    std::vector<size_t> next{};
  };

  // Merges the batches' chunks, and works out where in `items_` each batch puts its items for each
  // chunk. Within a chunk, the items keep the order in which they were given.
  void assign_places(std::vector<Batch>& batches) {
    Numbering all(grid_.rank());
    std::vector<size_t> numbers;
    std::vector<size_t> next;
    for (const Batch& batch : batches) {
      for (size_t own = 0; own < batch.next.size(); ++own) {
        numbers.push_back(all.number(batch.chunks.positions()[own]));
        next.resize(all.positions().size());
        next[numbers.back()] += batch.next[own];
      }
    }
    Positions chunks(grid_.rank());
    for (const size_t number : in_c_order(all.positions())) {
      chunks.push_back(all.positions()[number]);
      starts_.push_back(starts_.back() + std::exchange(next[number], starts_.back()));
    }
    const size_t* number = numbers.data();
    for (Batch& batch : batches) {
      for (size_t& place : batch.next) {
        const size_t count = std::exchange(place, next[*number]);
        next[*number++] += count;
      }
    }
    set_chunks(std::move(chunks), true);
  }

  std::unique_ptr<Item[]> items_;
  std::vector<size_t> starts_{0};
};

class BoxTargets final : public GroupedTargets<size_t> {
 public:
  BoxTargets(const Grid& grid, const Boxes& boxes, unsigned threads)
      : GroupedTargets(grid), boxes_(boxes) {
    shape_ = boxes.shape;
    if (boxes.lengths) {
      origins_.resize(boxes.count + 1);
      std::partial_sum(boxes.lengths->begin(), boxes.lengths->end(), origins_.begin() + 1);
      shape_[0] = origins_.back();
    } else {
      shape_.insert(shape_.begin(), static_cast<int64_t>(boxes.count));
    }
    group(boxes.count, threads, [&](Range range, const auto& emit) {
      std::vector<int64_t> firsts(grid.rank());
      std::vector<int64_t> counts(grid.rank());
      for (size_t box = range.begin; box < range.end; ++box) {
        for (size_t axis = 0; axis < grid.rank(); ++axis) {
          const Picks picks = picks_of(box, axis);
          firsts[axis] = picks.indices[0] / grid.chunk_shape[axis];
          const int64_t last = picks.indices[picks.count - 1] / grid.chunk_shape[axis];
          counts[axis] = picks.count == 0 ? 0 : last - firsts[axis] + 1;
        }
        each_position(
            counts, grid.order, [&](size_t axis, int64_t nth) { return firsts[axis] + nth; },
            [&](Position chunk) { emit(chunk, box); });
      }
    });
  }

  size_t count_in(size_t chunk) const override { return items_in(chunk).size(); }

  void place(size_t chunk, size_t nth, const View& view, Placement& placement) const override {
    const size_t box = items_in(chunk)[nth];
    const bool is_joined = boxes_.lengths.has_value();
    const int64_t origin = is_joined ? origins_[box] : static_cast<int64_t>(box);
    placement.start(view.data + origin * view.strides[0], view.element_size);
    for (size_t i = grid_.rank(); i-- > 0;) {
      const size_t axis = grid_.order[i];
      const int64_t length = grid_.chunk_shape[axis];
      placement.add_axis(picks_of(box, axis).in_chunk(chunks()[chunk][axis], length), length,
                         view.strides[is_joined ? axis : axis + 1]);
    }
    placement.finish();
  }

 private:
  Picks picks_of(size_t box, size_t axis) const {
    return {.indices{boxes_.starts[box * grid_.rank() + axis]},
            .count = axis == 0 && boxes_.lengths ? (*boxes_.lengths)[box] : boxes_.shape[axis]};
  }

  Boxes boxes_;
  std::vector<int64_t> origins_;  // where each joined box starts along axis 0 of the View
};

class PointTargets final : public GroupedTargets<Hop> {
 public:
  PointTargets(const Grid& grid, const Points& points, unsigned threads) : GroupedTargets(grid) {
    shape_ = {static_cast<int64_t>(points.count)};
    group(points.count, threads, [&](Range range, const auto& emit) {
      std::array<int64_t, kMostAxes> chunk{};
      for (auto i = int64_t(range.begin); i < int64_t(range.end); ++i) {
        int64_t element = 0;
        for (const size_t axis : grid.order) {
          const int64_t index = points.indices[axis][i];
          const int64_t length = grid.chunk_shape[axis];
          chunk[axis] = quotient(index, length);
          element = (element - chunk[axis]) * length + index;
        }
        emit(Position(chunk.data(), grid.rank()),
             Hop{element, points.positions != nullptr ? points.positions[i] : i});
      }
    });
  }

  void place(size_t chunk, size_t /*nth*/, const View& view, Placement& placement) const override {
    placement.start(view.data, view.element_size);
    placement.set_points(items_in(chunk), view.strides[0]);
  }
};

}  // namespace

std::unique_ptr<Targets> targets_of(const Grid& grid, const Boxes& boxes, unsigned threads) {
  return std::make_unique<BoxTargets>(grid, boxes, threads);
}

std::unique_ptr<Targets> targets_of(const Grid& grid, const Points& points, unsigned threads) {
  return std::make_unique<PointTargets>(grid, points, threads);
}

}  // namespace fastchunk
