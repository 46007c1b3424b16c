// Python objects as the plain views that the core works on.
#pragma once

#include <vector>

#include "binding/parts.hpp"

namespace fastchunk::binding {

// A C-contiguous array of exactly this type, which is never converted or copied.
template <class Value>
std::span<Value> span_of(py::handle object) {
  if (!py::isinstance<py::array_t<std::remove_const_t<Value>, py::array::c_style>>(object)) {
    throw py::type_error("expected a contiguous array of integers or extents");
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  return {static_cast<Value*>(const_cast<void*>(array.data())), static_cast<size_t>(array.size())};
}

// An object's memory, which cannot be resized for as long as this lives.
class Buffer {
 public:
  explicit Buffer(py::handle object);
  Buffer(Buffer&& other) noexcept : view_(other.view_) { other.view_.obj = nullptr; }
  ~Buffer() { PyBuffer_Release(&view_); }

  Bytes bytes() const { return {static_cast<const uint8_t*>(view_.buf), size_t(view_.len)}; }

 private:
  Py_buffer view_{};
};

// A ChunkTable, with the Python objects that it looks into.
class HeldTable {
 public:
  // `described` is Python's ChunkTable. None of its chunks may overlap `array`.
  HeldTable(py::handle described, const Targets& targets, const py::array& array);

  ChunkTable table;

 private:
  void hold(const py::list& chunks, const py::array& array);
  Blob blob_of(py::handle chunk, size_t index);

  std::vector<Blob> blobs_;
  std::vector<Buffer> buffers_;
  std::vector<py::object> owners_;
};

// Refuses an array that has not the shape of the targets, or holds Python objects.
View view_of(const py::array& array, const Targets& targets);

// Whether the array is contiguous, in any order of axes, in memory that NumPy allocated.
bool is_dense_heap(const py::array& array);

// The conversion, once it is seen to lead from elements of one size to those of the other.
Conversion conversion_between(size_t from_size, size_t to_size, py::handle held);

// `threads` is None for the default. Throws if it, or an environment variable, is wrong.
Runtime runtime_of(py::handle threads);

}  // namespace fastchunk::binding
