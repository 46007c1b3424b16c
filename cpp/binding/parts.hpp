// The parts of fastchunk._core, each in its own file. _core.pyi describes what they define.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "read/job.hpp"

namespace fastchunk::binding {

namespace py = pybind11;

void define_encoding(py::module_& module);
void define_selection(py::module_& module);
void define_targets(py::module_& module);
void define_storage(py::module_& module);
void define_array(py::module_& module);
void define_reading(py::module_& module);
void define_reduction(py::module_& module);
void define_small(py::module_& module);
void define_hdf5(py::module_& module);
void define_write(py::module_& module);
void define_results(py::module_& module);

template <size_t N>
struct FieldName {
  char text[N]{};
  // NOLINTNEXTLINE(misc-explicit-constructor): string literals must convert implicitly
  constexpr FieldName(const char (&given)[N]) { std::copy_n(given, N, text); }
};

// Returns `record.attr(Name)`, but makes the name's string only once. Making it for each lookup
// would take a tenth of the time of a small read.
template <FieldName Name>
py::object field(py::handle record) {
  static const py::handle name = PyUnicode_InternFromString(Name.text);
  return record.attr(name);
}

// A chain of codecs, converted once from Python's description and reused for many calls.
struct HeldChain {
  std::vector<Step> steps;

  // Returns a copy of the steps, in which `element_size` replaces each element size of 0.
  std::vector<Step> steps_for(size_t element_size) const;
};

struct HeldConversion {
  Conversion operations;
};

Number number_named(const std::string& name);

struct HeldSelection : Selection {
  explicit HeldSelection(Selection plain = {}) : Selection(std::move(plain)) {}
  HeldSelection(HeldSelection&&) = default;

  std::vector<std::unique_ptr<int64_t[]>> lists;  // The picks point into these arrays.
};

HeldSelection selection_of(py::handle key, std::span<const int64_t> shape);
// True if the key has only integers, slices with a positive step, and an ellipsis. NumPy, h5py and
// fastchunk all read such a key alike.
bool is_basic_key(py::handle key);

struct HeldTargets {
  py::object owners;  // Keeps alive the Python objects that the targets refer to.
  std::shared_ptr<const Targets> targets;
};

HeldTargets targets_of_selection(const py::object& selection, const py::object& encoding);

// Returns a new array. A large one reuses the memory of a recently freed one, if there is any.
py::array new_result(std::span<const int64_t> shape, const py::dtype& dtype, py::handle order,
                     bool& is_zeroed);

inline py::tuple tuple_of(std::span<const int64_t> values) {
  py::tuple tuple(values.size());
  for (size_t i = 0; i < values.size(); ++i) tuple[i] = values[i];
  return tuple;
}

}  // namespace fastchunk::binding
