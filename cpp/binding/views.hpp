// Python objects as the plain views that the core works on.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <vector>

#include "engine/job.hpp"

namespace fastchunk::binding {

namespace py = pybind11;

// A C-contiguous array of exactly this type, which is never converted or copied.
template <class Value>
std::span<Value> span_of(py::handle object) {
  using Stored = std::conditional_t<sizeof(Value) == 1, uint8_t, int64_t>;
  if (!py::isinstance<py::array_t<Stored, py::array::c_style>>(object)) {
    throw py::type_error("expected a contiguous array of integers");
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  return {static_cast<Value*>(const_cast<void*>(array.data())), array.nbytes() / sizeof(Value)};
}

// Chunks as blobs. Their memory is held, and cannot be resized, for as long as this lives.
class Blobs {
 public:
  Blobs(const py::list& chunks, const py::array& out);

  std::span<const Blob> all() const { return blobs_; }

 private:
  struct Buffer : Py_buffer {
    Buffer() : Py_buffer() {}
    Buffer(Buffer&& other) noexcept : Py_buffer(other) { other.obj = nullptr; }
    ~Buffer() { PyBuffer_Release(this); }
  };

  Blob blob_of(py::handle chunk, size_t index);

  std::vector<Blob> blobs_;
  std::vector<Buffer> buffers_;
  std::vector<py::object> owners_;
};

// A descriptor of an open file, told apart from an integer that is passed by mistake.
struct Descriptor {
  int number;
};

// Whether the array is contiguous, in any order of axes, in memory that NumPy allocated.
bool is_dense_heap(const py::array& array);

// One axis for each of `out`. `picks` holds (indices, positions) for each, as ranges or arrays,
// or is None to select all. `chunk_shape` is a tuple, or None for the shape of `out`.
std::vector<Axis> axes_of(const py::array& out, py::handle chunk_shape, py::handle picks);

}  // namespace fastchunk::binding
