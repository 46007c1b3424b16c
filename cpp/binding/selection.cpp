// Parses a selection into the indices that it picks along each axis. This is done in C++ because in
// Python it would take longer than a whole small read.

#include "binding/parts.hpp"

namespace fastchunk::binding {
namespace {

struct SelectionError : std::invalid_argument {
  template <class... Parts>
  explicit SelectionError(const Parts&... parts) : std::invalid_argument(concatenate(parts...)) {}
};

py::handle numpy_integer;  // This is the base class of NumPy's integer scalars.

bool is_integer(py::handle item) {
  return PyLong_CheckExact(item.ptr()) != 0 ||
         PyObject_TypeCheck(item.ptr(), reinterpret_cast<PyTypeObject*>(numpy_integer.ptr())) != 0;
}

bool is_rising_slice(py::handle item) {
  if (PySlice_Check(item.ptr()) == 0) return false;
  PyObject* step = reinterpret_cast<PySliceObject*>(item.ptr())->step;
  return step == Py_None || (is_integer(step) && PyNumber_AsSsize_t(step, nullptr) > 0);
}

py::tuple items_in(py::handle key) {
  return PyTuple_Check(key.ptr()) != 0 ? py::reinterpret_borrow<py::tuple>(key)
                                       : py::make_tuple(key);
}

int64_t checked_index(py::handle item, int64_t length) {
  if (PyBool_Check(item.ptr()) != 0) throw py::type_error("a single boolean is not an index");
  const int64_t index = PyNumber_AsSsize_t(item.ptr(), nullptr);
  if (index == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  if (index < -length || index >= length) {
    throw SelectionError("index ", std::string(py::str(item)),
                         " is out of range for an axis of length ", length);
  }
  return index < 0 ? index + length : index;
}

Picks picks_of_slice(py::handle slice, int64_t length) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice.ptr(), &start, &stop, &step) != 0) throw py::error_already_set();
  const int64_t count = PySlice_AdjustIndices(length, &start, &stop, step);
  if (count <= 1) return {.indices{count == 0 ? 0 : start}, .count = count};
  if (step > 0) return {.indices{start, step}, .count = count};
  return {{start + (count - 1) * step, -step}, {count - 1, -1}, count};
}

// Returns the values as a start and a nonzero step if possible, and otherwise as a list. Evenly
// spaced picks become long copies, whereas listed ones are copied one by one.
Sequence sequence_of(std::unique_ptr<int64_t[]> values, int64_t count, HeldSelection& owner) {
  const Sequence even{values[0], count > 1 ? values[1] - values[0] : 1};
  int64_t i = 1;
  while (i < count && values[i] - values[i - 1] == even.step) ++i;
  if (i == count && even.step != 0) return even;
  return {.listed = owner.lists.emplace_back(std::move(values)).get()};
}

Picks picks_of_list(py::array list, int64_t length, HeldSelection& owner) {
  if (list.ndim() != 1) {
    throw SelectionError("a list or mask in a selection must have one dimension");
  }
  const char kind = list.dtype().kind();
  if (kind == 'b') {
    if (list.size() != length) {
      throw SelectionError("a mask has length ", list.size(), ", its axis ", length);
    }
    list = list.attr("nonzero")().cast<py::tuple>()[0];
  } else if (kind != 'i' && list.size() != 0) {  // check now: the cast below may wrap or round
    checked_index(list.attr("min")(), length);
    checked_index(list.attr("max")(), length);
  }
  const int64_t count = list.size();
  if (count == 0) return {};
  const py::array_t<int64_t, py::array::c_style | py::array::forcecast> given(list);
  auto indices = std::make_unique_for_overwrite<int64_t[]>(count);
  auto positions = std::make_unique_for_overwrite<int64_t[]>(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = given.data()[i];
    indices[i] = index >= 0 && index < length ? index : checked_index(py::int_(index), length);
    positions[i] = i;
  }
  if (!std::is_sorted(&indices[0], &indices[0] + count)) {
    std::vector<std::pair<int64_t, int64_t>> pairs(count);
    for (int64_t i = 0; i < count; ++i) pairs[i] = {indices[i], i};
    std::ranges::sort(pairs);
    for (int64_t i = 0; i < count; ++i) std::tie(indices[i], positions[i]) = pairs[i];
  }
  return {sequence_of(std::move(indices), count, owner),
          sequence_of(std::move(positions), count, owner), count};
}

Selection::Axis axis_of(py::handle item, int64_t length, HeldSelection& owner) {
  if (PySlice_Check(item.ptr()) != 0) return {picks_of_slice(item, length)};
  if (!is_integer(item)) {
    const py::array array(py::reinterpret_borrow<py::object>(item));
    if (array.ndim() != 0) return {picks_of_list(array, length, owner)};
    if (array.dtype().kind() == 'b') throw py::type_error("a single boolean is not an index");
  }
  return {{.indices{checked_index(item, length)}, .count = 1}, true};
}

// Returns an integer, a range or an array for each axis, with the indices in the result's order.
py::list items_of(const HeldSelection& selection) {
  const py::handle range(reinterpret_cast<PyObject*>(&PyRange_Type));
  py::list items;
  for (const auto& [picks, is_dropped] : selection.axes) {
    if (is_dropped) {
      items.append(picks.indices[0]);
    } else if (picks.evenly_spaced()) {
      const int64_t first = picks.indices[picks.positions[0]];  // positions step by 1 or -1
      const int64_t step = picks.indices.step * picks.positions.step;
      items.append(range(first, first + picks.count * step, step));
    } else {
      py::array_t<int64_t> listed(picks.count);
      for (int64_t i = 0; i < picks.count; ++i) {
        listed.mutable_data()[picks.positions[i]] = picks.indices[i];
      }
      items.append(listed);
    }
  }
  return items;
}

// Returns the selection as integers and slices with positive steps, which every library interprets
// alike. Returns None if any axis is empty, unevenly spaced or not in increasing order.
py::object basic_key(const HeldSelection& selection) {
  py::tuple key(selection.axes.size());
  for (size_t axis = 0; axis < key.size(); ++axis) {
    const auto& [picks, is_dropped] = selection.axes[axis];
    if (picks.count == 0 || !picks.evenly_spaced() || picks.positions.step != 1) return py::none();
    const int64_t first = picks.indices[0];
    const int64_t stop = picks.indices[picks.count - 1] + 1;
    key[axis] =
        is_dropped ? py::object(py::int_(first)) : py::slice(first, stop, picks.indices.step);
  }
  return key;
}

size_t chunks_touched(const HeldSelection& selection, const std::vector<int64_t>& chunk_shape) {
  size_t chunks = 1;
  for (size_t axis = 0; axis < selection.axes.size(); ++axis) {
    const Picks& picks = selection.axes[axis].picks;
    const auto length = std::max<int64_t>(chunk_shape.at(axis), 1);
    const int64_t low = picks.indices[0] / length;
    const int64_t high = picks.indices[std::max<int64_t>(picks.count - 1, 0)] / length;
    chunks = saturating_product(chunks, picks.indices.listed != nullptr
                                            ? picks.chunks(length).size()
                                            : std::min(high - low + 1, picks.count));
  }
  return chunks;
}

// Returns how many chunks are fully selected. An edge chunk counts if all of its part within
// `largest_shape` is selected. The result is 0 if the indices are not consecutive along some axis,
// unless chunks have length 1 along that axis.
size_t chunks_covered(const HeldSelection& selection, const py::tuple& chunk_shape,
                      const py::tuple& largest_shape) {
  size_t chunks = 1;
  for (size_t axis = 0; axis < selection.axes.size(); ++axis) {
    const Picks& picks = selection.axes[axis].picks;
    const auto length = std::max<int64_t>(chunk_shape[axis].cast<int64_t>(), 1);
    if (length == 1) {
      chunks = saturating_product(chunks, picks.count);
      continue;
    }
    if (picks.indices.listed != nullptr || picks.indices.step != 1) return 0;
    const int64_t first = picks.indices[0];
    const int64_t stop = first + picks.count;
    const bool ends_axis = uint64_t(stop) == largest_shape[axis].cast<uint64_t>();
    const auto end = static_cast<int64_t>(ends_axis ? divide_up(stop, length) : stop / length);
    chunks =
        saturating_product(chunks, std::max<int64_t>(end - int64_t(divide_up(first, length)), 0));
  }
  return chunks;
}

// Returns the selection shifted along each axis, or nothing unless it is evenly spaced and lies
// within the bounds. Each axis has a start, a stop and a shift.
std::optional<HeldSelection> shifted(const HeldSelection& selection,
                                     const std::vector<std::array<int64_t, 3>>& axes) {
  HeldSelection moved(Selection{selection.axes});
  for (size_t axis = 0; axis < moved.axes.size(); ++axis) {
    Picks& picks = moved.axes[axis].picks;
    const auto [start, stop, shift] = axes.at(axis);
    if (picks.count == 0 || !picks.evenly_spaced()) return std::nullopt;
    if (picks.indices[0] < start || picks.indices[picks.count - 1] >= stop) return std::nullopt;
    picks.indices.start += shift;
  }
  return moved;
}

}  // namespace

HeldSelection selection_of(py::handle key, std::span<const int64_t> shape) {
  const py::tuple items = items_in(key);
  size_t ellipses = 0;
  for (const py::handle item : items) ellipses += item.ptr() == Py_Ellipsis ? 1 : 0;
  if (ellipses > 1) throw SelectionError("a selection can hold only one ellipsis");
  const size_t named = items.size() - ellipses;
  if (named > shape.size()) {
    throw SelectionError("the selection has ", named, " axes, the array ", shape.size());
  }
  HeldSelection selection;
  auto& axes = selection.axes;
  axes.reserve(shape.size());
  const auto next_length = [&] { return shape[axes.size()]; };
  const auto add_whole_axes = [&](size_t until) {
    while (axes.size() < until) axes.push_back({{.count = next_length()}});
  };
  for (const py::handle item : items) {
    if (item.ptr() == Py_Ellipsis) {
      add_whole_axes(axes.size() + shape.size() - named);
    } else {
      axes.push_back(axis_of(item, next_length(), selection));
    }
  }
  add_whole_axes(shape.size());
  return selection;
}

bool is_basic_key(py::handle key) {
  for (const py::handle item : items_in(key)) {
    if (!is_integer(item) && !is_rising_slice(item) && item.ptr() != Py_Ellipsis) return false;
  }
  return true;
}

void define_selection(py::module_& module) {
  numpy_integer = py::object(py::module_::import("numpy").attr("integer")).release();
  py::register_local_exception<SelectionError>(
      module, "SelectionError",
      py::make_tuple(py::handle(PyExc_IndexError), py::handle(PyExc_ValueError)));
  py::class_<HeldSelection>(module, "Selection")
      .def(py::init([](py::handle key, const std::vector<int64_t>& shape) {
        return selection_of(key, shape);
      }))
      .def_property_readonly("shape",
                             [](const HeldSelection& self) { return tuple_of(self.shape()); })
      .def_property_readonly("items", items_of)
      .def_property_readonly("basic_key", basic_key)
      .def("chunks_touched", chunks_touched)
      .def("chunks_covered", chunks_covered)
      .def("shifted", shifted)
      .def("targets", targets_of_selection);
  module.def("is_basic_key", is_basic_key);
}

}  // namespace fastchunk::binding
