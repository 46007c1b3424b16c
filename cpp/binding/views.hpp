// Python objects as the plain views that the core works on.
#pragma once

#include <vector>

#include "binding/parts.hpp"
#include "write/job.hpp"

namespace fastchunk::binding {

// Returns the elements of a C-contiguous array of exactly this type. It never converts or copies.
template <class Value>
std::span<Value> span_of(py::handle object) {
  if (!py::isinstance<py::array_t<std::remove_const_t<Value>, py::array::c_style>>(object)) {
    throw py::type_error("expected a contiguous array of integers or extents");
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  return {static_cast<Value*>(const_cast<void*>(array.data())), static_cast<size_t>(array.size())};
}

// Holds a Python object's buffer. The object cannot be resized while this exists.
class Buffer {
 public:
  explicit Buffer(py::handle object);
  Buffer(Buffer&& other) noexcept : view_(other.view_) { other.view_.obj = nullptr; }
  ~Buffer() { PyBuffer_Release(&view_); }

  Bytes bytes() const { return {static_cast<const uint8_t*>(view_.buf), size_t(view_.len)}; }

 private:
  Py_buffer view_{};
};

// A ChunkTable, which keeps alive the Python objects whose memory it uses.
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

inline bool holds_objects(const py::dtype& dtype) {
  constexpr uint64_t kHoldsReferences = 0x01;  // NumPy's NPY_ITEM_REFCOUNT
  return (dtype.flags() & kHoldsReferences) != 0;
}

// Returns a View of the array. Throws if the array does not have the shape of the targets, or if it
// holds Python objects.
View view_of(const py::array& array, const Targets& targets);

// True if the array is contiguous, in any order of axes, in memory that NumPy allocated.
bool is_dense_heap(const py::array& array);

// Returns the conversion in `held`, or an empty one for None. Throws unless it turns elements of
// `from_size` bytes into elements of `to_size` bytes.
Conversion conversion_between(size_t from_size, size_t to_size, py::handle held);

// Returns the Runtime for a call. `threads` is None for the default. Throws if `threads` or an
// environment variable is invalid.
Runtime runtime_of(py::handle threads);

// `origin` is Python's Origin, which must outlive the job.
WriteJob write_job_of(const Encoding& encoding, const Targets& targets, py::handle origin);

// Returns `call()`, and raises OSError in place of a Failure, for which no chunk is to blame.
template <class Call>
auto with_os_errors(const Call& call) {
  try {
    return call();
  } catch (const Failure& failure) {
    py::set_error(PyExc_OSError, py::make_tuple(failure.error_number, failure.message));
    throw py::error_already_set();
  }
}

}  // namespace fastchunk::binding
