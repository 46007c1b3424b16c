// Binds Targets, and the functions that Python uses to work out which stored bytes to fetch.
#include <atomic>

#include "binding/gil.hpp"
#include "binding/views.hpp"

namespace fastchunk::binding {
namespace {

const Grid& grid_of(py::handle encoding, size_t rank) {
  const Grid& grid = encoding.cast<const Encoding&>().grid;
  if (rank != grid.rank()) throw py::value_error("the encoding has another number of axes");
  return grid;
}

template <class Query>
std::unique_ptr<Targets> grouped(const Grid& grid, const Query& query, py::handle threads) {
  Runtime runtime = runtime_of(threads);
  std::unique_ptr<Targets> targets;
  without_gil(runtime, [&] { targets = targets_of(grid, query, runtime.most_working()); });
  return targets;
}

HeldTargets targets_of_boxes(const py::object& encoding, const py::array& starts,
                             const std::vector<int64_t>& shape, const py::object& lengths,
                             py::handle threads) {
  Boxes boxes{span_of<const int64_t>(starts), static_cast<size_t>(starts.shape(0)), shape, {}};
  if (!lengths.is_none()) boxes.lengths = span_of<const int64_t>(lengths);
  if (boxes.starts.size() != boxes.count * shape.size() ||
      (boxes.lengths && (boxes.lengths->size() != boxes.count || shape.empty()))) {
    throw py::value_error("expected a start, and any length, for each box");
  }
  return {py::make_tuple(encoding, starts, lengths),
          grouped(grid_of(encoding, shape.size()), boxes, threads)};
}

HeldTargets targets_of_points(const py::object& encoding, const py::tuple& indices, size_t count,
                              py::handle positions, py::handle threads) {
  const auto column = [&](py::handle array) {
    if (span_of<const int64_t>(array).size() != count) throw py::value_error("the lengths differ");
    return span_of<const int64_t>(array).data();
  };
  Points points{{}, count, positions.is_none() ? nullptr : column(positions)};
  for (const py::handle array : indices) points.indices.push_back(column(array));
  return {encoding, grouped(grid_of(encoding, indices.size()), points, threads)};
}

// Returns a copy of the indices with `length` added to the negative ones, or None if any is out of
// range. The check runs on the copy, so the result is in range even if another thread changes the
// original.
py::object indices_from_start(py::handle given, int64_t length, py::handle threads) {
  constexpr size_t kAtOnce = 256 * kKiB;  // This many indices fill one huge page.
  const auto indices = span_of<const int64_t>(given);
  py::array_t<int64_t> copy(std::ssize(indices));
  int64_t* to = copy.mutable_data();
  std::atomic<bool> is_any_wrong = false;
  const auto check = [&](size_t nth) {
    const size_t end = std::min((nth + 1) * kAtOnce, indices.size());
    for (size_t i = nth * kAtOnce; i < end; ++i) to[i] = indices[i];
    bool is_wrong = false;
    for (size_t i = nth * kAtOnce; i < end; ++i) {
      to[i] += to[i] < 0 ? length : 0;
      is_wrong |= static_cast<uint64_t>(to[i]) >= static_cast<uint64_t>(length);
    }
    if (is_wrong) is_any_wrong = true;
  };
  if (indices.size() <= kAtOnce) {
    check(0);
  } else {
    Runtime runtime = runtime_of(threads);
    without_gil(runtime, [&] {
      share_each(divide_up(indices.size(), kAtOnce), threads_for(indices.size_bytes(), runtime),
                 check);
    });
  }
  return is_any_wrong ? py::object(py::none()) : copy;
}

py::array array_of(const Positions& positions) {
  return py::array_t<int64_t>({positions.size(), positions.rank()}, positions.data());
}

// Returns the numbers of the chunk's blocks that any target wants. The blocks divide the chunk as
// it is after decompressing, before any filter is undone.
std::vector<size_t> wanted_blocks(const HeldTargets& held, size_t chunk, size_t element_size,
                                  size_t block_size) {
  const Targets& targets = *held.targets;
  if (chunk >= targets.chunks().size() || block_size == 0) throw py::index_error("no such block");
  const View nowhere{nullptr, element_size, std::vector<int64_t>(targets.shape().size())};
  std::vector<size_t> blocks;
  Placement placement;
  for (size_t nth = 0; nth < targets.count_in(chunk); ++nth) {
    targets.place(chunk, nth, nowhere, placement);
    for (size_t at = placement.selected().begin; at < placement.selected().end;) {
      blocks.push_back(at / block_size);
      at = placement.next_selected((blocks.back() + 1) * block_size);
    }
  }
  return blocks;
}

void enter_shard(const Encoding& encoding, const HeldTargets& held, py::handle rows,
                 py::handle stored_index) {
  const Sharding& sharding = encoding.shards.at(0);
  const std::span<Extent> extents = span_of<Extent>(rows);
  const Positions& chunks = held.targets->chunks();
  const Buffer stored(stored_index);
  try {
    const Input input = sharding.find_index(Input(stored.bytes()));
    std::vector<uint8_t> index(sharding.index_size());
    Arena arena;
    sharding.decode_index(input, index.data(), arena, selected_kernels());
    for (Extent& extent : extents) {
      if (static_cast<size_t>(extent.chunk) >= chunks.size()) {
        throw py::index_error("no such chunk");
      }
      // The shard's size is unknown here, so entries are not checked against it. An entry that
      // reaches past the end of the shard is detected later, when fetching it returns too few
      // bytes.
      const auto inner =
          sharding.look_up(index.data(), sharding.entry_of(chunks[extent.chunk]), INT64_MAX / 2);
      extent =
          inner ? Extent{extent.chunk, extent.blob, int64_t(inner->begin), int64_t(inner->size())}
                : Extent{extent.chunk, Extent::kAbsent};
    }
  } catch (Failure& failure) {
    failure.chunk = extents.empty() ? 0 : extents[0].chunk;
    throw;
  }
}

}  // namespace

HeldTargets targets_of_selection(const py::object& selection, const py::object& encoding) {
  const Selection& picked = selection.cast<const HeldSelection&>();
  return {py::make_tuple(selection, encoding),
          targets_of(grid_of(encoding, picked.axes.size()), picked)};
}

void define_targets(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Extent, chunk, blob, offset, size, skipped);
  module.attr("EXTENT") = py::dtype::of<Extent>();
  module.attr("ABSENT") = Extent::kAbsent;
  module.attr("WHOLE") = Extent::kWhole;
  py::class_<HeldTargets>(module, "Targets")
      .def_static("of_boxes", targets_of_boxes)
      .def_static("of_points", targets_of_points)
      .def("__len__", [](const HeldTargets& self) { return self.targets->chunks().size(); })
      .def_property_readonly(
          "chunks", [](const HeldTargets& self) { return array_of(self.targets->chunks()); })
      .def_property_readonly(
          "blobs", [](const HeldTargets& self) { return array_of(self.targets->blobs()); })
      .def("wanted_blocks", wanted_blocks);
  py::class_<FileIndex, std::shared_ptr<FileIndex>>(module, "FileIndex")
      .def_property_readonly("positions",
                             [](const FileIndex& self) { return array_of(self.positions()); })
      .def("find", [](const FileIndex& self, const HeldTargets& held) {
        const std::vector<Extent> found = self.find(*held.targets);
        return py::array_t<Extent>(std::ssize(found), found.data());
      });
  module.def("indices_from_start", indices_from_start);
  module.def("enter_shard", enter_shard);
}

}  // namespace fastchunk::binding
