#include "geometry/targets.hpp"

#include <numeric>
#include <utility>

namespace fastchunk {
namespace {

// A shard stays open until its last chunk is done, so chunks go shard by shard. Taking a few shards
// together keeps the rows of neighbouring chunks long.
constexpr size_t kShardsTogether = 4;

class SelectionTargets final : public Targets {
 public:
  SelectionTargets(const Grid& grid, const Selection& selection)
      : Targets(grid), selection_(selection) {
    shape_ = selection.shape();
    std::vector<std::vector<int64_t>> coordinates(grid.rank());
    std::vector<int64_t> counts(grid.rank());
    size_t total = std::ranges::count(shape_, 0) == 0 ? 1 : 0;
    for (size_t axis = 0; axis < grid.rank() && total != 0; ++axis) {
      coordinates[axis] = selection.axes[axis].picks.chunks(grid.chunk_shape[axis]);
      counts[axis] = std::ssize(coordinates[axis]);
      total = saturating_product(total, counts[axis]);
    }
    Positions chunks(grid.rank());
    chunks.reserve(total);
    each_position(
        counts, grid.order, [&](size_t axis, int64_t nth) { return coordinates[axis][nth]; },
        [&](Position position) { chunks.push_back(position); });
    set_chunks(std::move(chunks), std::ranges::is_sorted(grid.order));
  }

  bool is_selection() const override { return true; }

  bool covers(size_t chunk, std::span<const int64_t> shape) const override {
    for (size_t axis = 0; axis < grid_.rank(); ++axis) {
      const int64_t length = grid_.chunk_shape[axis];
      const int64_t coordinate = chunks()[chunk][axis];
      const int64_t within = shape.empty() ? length : shape[axis] - coordinate * length;
      if (selection_.axes[axis].picks.in_chunk(coordinate, length).distinct() <
          std::min(length, within)) {
        return false;
      }
    }
    return true;
  }

  void place(size_t chunk, size_t /*nth*/, const View& view, Placement& placement) const override {
    const auto& axes = selection_.axes;
    placement.start(view.data, view.element_size);
    for (size_t i = grid_.rank(); i-- > 0;) {
      const size_t axis = grid_.order[i];
      const int64_t length = grid_.chunk_shape[axis];
      const size_t kept = std::count_if(axes.begin(), axes.begin() + axis,
                                        [](const auto& before) { return !before.is_dropped; });
      placement.add_axis(axes[axis].picks.in_chunk(chunks()[chunk][axis], length), length,
                         axes[axis].is_dropped ? 0 : view.strides[kept]);
    }
    placement.finish();
  }

 private:
  const Selection& selection_;
};

// Targets that are sorted into their chunks, in time that is linear in their count.
template <class Item>
class GroupedTargets : public Targets {
 protected:
  using Targets::Targets;

  // `each(emit)` calls `emit(position of a chunk, item)` for every item, the same each time.
  template <class Each>
  void group(const Each& each) {
    Numbering numbering(grid_.rank());
    std::vector<size_t> numbers;
    each([&](Position chunk, const Item&) { numbers.push_back(numbering.number(chunk)); });
    std::vector<size_t> next(numbering.positions().size());
    for (const size_t number : numbers) ++next[number];
    Positions chunks(grid_.rank());
    for (const size_t number : in_c_order(numbering.positions())) {
      chunks.push_back(numbering.positions()[number]);
      starts_.push_back(starts_.back() + std::exchange(next[number], starts_.back()));
    }
    items_.resize(numbers.size());
    const size_t* number = numbers.data();
    each([&](Position, const Item& item) { items_[next[*number++]++] = item; });
    set_chunks(std::move(chunks), true);
  }

  std::span<const Item> items_in(size_t chunk) const {
    const size_t given = as_given(chunk);
    return {&items_[starts_[given]], starts_[given + 1] - starts_[given]};
  }

 private:
  std::vector<Item> items_;
  std::vector<size_t> starts_{0};
};

class BoxTargets final : public GroupedTargets<size_t> {
 public:
  BoxTargets(const Grid& grid, const Boxes& boxes) : GroupedTargets(grid), boxes_(boxes) {
    shape_ = boxes.shape;
    if (boxes.lengths) {
      origins_.resize(boxes.count + 1);
      std::partial_sum(boxes.lengths->begin(), boxes.lengths->end(), origins_.begin() + 1);
      shape_[0] = origins_.back();
    } else {
      shape_.insert(shape_.begin(), static_cast<int64_t>(boxes.count));
    }
    std::vector<int64_t> firsts(grid.rank());
    std::vector<int64_t> counts(grid.rank());
    group([&](const auto& emit) {
      for (size_t box = 0; box < boxes.count; ++box) {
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
  std::vector<int64_t> origins_;  // along axis 0 of the View, if the boxes are joined
};

class PointTargets final : public GroupedTargets<Hop> {
 public:
  PointTargets(const Grid& grid, const Points& points) : GroupedTargets(grid) {
    shape_ = {static_cast<int64_t>(points.count)};
    std::vector<int64_t> chunk(grid.rank());
    group([&](const auto& emit) {
      for (int64_t i = 0; i < shape_[0]; ++i) {
        int64_t element = 0;
        for (const size_t axis : grid.order) {
          const int64_t index = points.indices[axis][i];
          const int64_t length = grid.chunk_shape[axis];
          chunk[axis] = index / length;
          element = element * length + index % length;
        }
        emit(chunk, Hop{element, points.positions != nullptr ? points.positions[i] : i});
      }
    });
  }

  void place(size_t chunk, size_t /*nth*/, const View& view, Placement& placement) const override {
    placement.start(view.data, view.element_size);
    placement.set_points(items_in(chunk), view.strides[0]);
  }
};

}  // namespace

size_t Grid::elements() const {
  return std::accumulate(chunk_shape.begin(), chunk_shape.end(), size_t{1}, saturating_product);
}

void Targets::set_chunks(Positions chunks, bool are_in_c_order) {
  const bool sharded = !grid_.chunks_per_blob.empty();
  if (are_in_c_order && !sharded) {
    chunks_ = std::move(chunks);
    return;
  }
  Numbering met(grid_.rank());
  std::vector<size_t> met_as(chunks.size());
  std::vector<int64_t> blob(grid_.rank());
  for (size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    for (size_t axis = 0; axis < blob.size(); ++axis) {
      blob[axis] = chunks[chunk][axis] / (sharded ? grid_.chunks_per_blob[axis] : 1);
    }
    met_as[chunk] = met.number(blob);
  }
  std::vector<size_t> numbers(met.positions().size());
  for (const size_t nth : in_c_order(met.positions())) {
    numbers[nth] = blobs_.size();
    blobs_.push_back(met.positions()[nth]);
  }
  as_given_.resize(chunks.size());
  std::iota(as_given_.begin(), as_given_.end(), 0);
  if (sharded && numbers.size() > kShardsTogether) {
    std::ranges::stable_sort(as_given_, {}, [&](size_t i) { return met_as[i] / kShardsTogether; });
  }
  for (const size_t given : as_given_) {
    chunks_.push_back(chunks[given]);
    blob_of_.push_back(numbers[met_as[given]]);
  }
}

std::vector<int64_t> Selection::shape() const {
  std::vector<int64_t> lengths;
  lengths.reserve(axes.size());
  for (const Axis& axis : axes) {
    if (!axis.is_dropped) lengths.push_back(axis.picks.count);
  }
  return lengths;
}

std::unique_ptr<Targets> targets_of(const Grid& grid, const Selection& selection) {
  return std::make_unique<SelectionTargets>(grid, selection);
}

std::unique_ptr<Targets> targets_of(const Grid& grid, const Boxes& boxes) {
  return std::make_unique<BoxTargets>(grid, boxes);
}

std::unique_ptr<Targets> targets_of(const Grid& grid, const Points& points) {
  return std::make_unique<PointTargets>(grid, points);
}

}  // namespace fastchunk
