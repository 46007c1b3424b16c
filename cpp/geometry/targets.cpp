#include "geometry/targets.hpp"

#include <numeric>
#include <utility>

namespace fastchunk {
namespace {

// Chunks are ordered in groups of this many shards. A shard stays open until its last chunk is
// done, so small groups keep few shards open. A group has more than one shard so that neighbouring
// chunks still form long rows.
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

}  // namespace fastchunk
