#include "binding/views.hpp"

#include <algorithm>

namespace fastchunk::binding {
namespace {

// The addresses from an array's lowest byte to just after its highest.
Range bounds_of(const py::array& array) {
  const auto data = reinterpret_cast<uintptr_t>(array.data());
  Range bounds{data, data + array.itemsize()};
  for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
    const py::ssize_t reach = (array.shape(axis) - 1) * array.strides(axis);
    (reach < 0 ? bounds.begin : bounds.end) += reach;
  }
  return bounds;
}

bool overlaps(Bytes memory, const py::array& out, Range bounds) {
  const auto begin = reinterpret_cast<uintptr_t>(memory.data());
  if (begin >= bounds.end || begin + memory.size() <= bounds.begin) return false;
  const py::array_t<uint8_t> view(static_cast<py::ssize_t>(memory.size()), memory.data(), out);
  return py::module_::import("numpy").attr("shares_memory")(view, out).cast<bool>();
}

// Sets `count`, and checks that all values are at least 0 and below `limit`.
Sequence sequence_of(py::handle values, int64_t limit, int64_t& count) {
  count = static_cast<int64_t>(py::len(values));
  Sequence sequence;
  if (PyRange_Check(values.ptr()) == 0) {
    sequence.listed = span_of<const int64_t>(values).data();
  } else if (count != 0) {
    sequence.start = values.attr("start").cast<int64_t>();
    sequence.step = count > 1 ? values.attr("step").cast<int64_t>() : 1;
  }
  // Of evenly spaced values, only the ends can be out of range.
  for (int64_t i = 0; i < count; i += sequence.listed != nullptr || count == 1 ? 1 : count - 1) {
    if (sequence[i] < 0 || sequence[i] >= limit) throw py::index_error("an index is out of range");
  }
  return sequence;
}

// Far beyond any real array, and low enough that no offset can overflow.
constexpr int64_t kLargestIndex = int64_t{1} << 62;

Picks picks_of(const py::tuple& pair, int64_t out_length) {
  Picks picks;
  int64_t positions = 0;
  picks.indices = sequence_of(pair[0], kLargestIndex, picks.count);
  picks.positions = sequence_of(pair[1], out_length, positions);
  const int64_t* listed = picks.indices.listed;
  if (positions != picks.count || picks.indices.step < 1 ||
      (listed != nullptr && !std::is_sorted(listed, listed + picks.count))) {
    throw py::value_error("indices must rise, and each must have a position");
  }
  return picks;
}

}  // namespace

Blobs::Blobs(const py::list& chunks, const py::array& out) {
  const Range bounds = bounds_of(out);
  const py::tuple snapshot(chunks);  // a path runs Python code, during which the list may change
  blobs_.reserve(snapshot.size());
  buffers_.reserve(snapshot.size());
  for (const py::handle chunk : snapshot) {
    const size_t index = blobs_.size();
    blobs_.push_back(blob_of(chunk, index));
    if (overlaps(blobs_.back().memory, out, bounds)) {
      throw py::value_error(concatenate("chunk ", index, " shares memory with out"));
    }
  }
}

Blob Blobs::blob_of(py::handle chunk, size_t index) {
  if (chunk.is_none()) return {};
  // NumPy's strings are buffers too.
  if (PyObject_CheckBuffer(chunk.ptr()) != 0 && !py::isinstance<py::str>(chunk)) {
    Buffer& buffer = buffers_.emplace_back();
    if (PyObject_GetBuffer(chunk.ptr(), &buffer, PyBUF_ANY_CONTIGUOUS) != 0) {
      py::raise_from(PyExc_ValueError,
                     concatenate("chunk ", index, " is not one contiguous buffer").c_str());
      throw py::error_already_set();
    }
    return {.kind = Blob::Kind::memory,
            .memory = {static_cast<const uint8_t*>(buffer.buf), static_cast<size_t>(buffer.len)}};
  }
  if (py::isinstance<py::str>(chunk) || py::hasattr(chunk, "__fspath__")) {
    PyObject* path = nullptr;
    if (PyUnicode_FSConverter(chunk.ptr(), static_cast<void*>(&path)) == 0) {
      throw py::error_already_set();
    }
    owners_.push_back(py::reinterpret_steal<py::object>(path));
    return {.kind = Blob::Kind::path, .path = PyBytes_AsString(path)};
  }
  if (py::isinstance<Descriptor>(chunk)) {
    return {.kind = Blob::Kind::descriptor, .descriptor = chunk.cast<Descriptor>().number};
  }
  throw py::type_error(concatenate("chunk ", index, " is of type ", Py_TYPE(chunk.ptr())->tp_name,
                                   "; expected a buffer, a path or None"));
}

bool is_dense_heap(const py::array& array) {
  const Range bounds = bounds_of(array);
  if (bounds.begin != reinterpret_cast<uintptr_t>(array.data()) ||
      bounds.size() != static_cast<size_t>(array.nbytes())) {
    return false;
  }
  if (array.owndata()) return true;
  const py::object base = array.base();  // NumPy skips the views in between
  return base && py::isinstance<py::array>(base) && base.cast<py::array>().owndata();
}

std::vector<Axis> axes_of(const py::array& out, py::handle chunk_shape, py::handle picks) {
  const auto rank = static_cast<size_t>(out.ndim());
  if (!chunk_shape.is_none() && chunk_shape.cast<py::tuple>().size() != rank) {
    throw py::value_error(concatenate("chunk_shape has ", chunk_shape.cast<py::tuple>().size(),
                                      " axes, expected ", rank));
  }
  std::vector<Axis> axes;
  axes.reserve(rank);
  int64_t chunk_size = out.itemsize();
  for (py::ssize_t i = 0; i < out.ndim(); ++i) {
    int64_t length = std::max<int64_t>(out.shape(i), 1);
    if (!chunk_shape.is_none()) {
      length = PyNumber_AsSsize_t(PyTuple_GetItem(chunk_shape.ptr(), i), nullptr);
      if (PyErr_Occurred() != nullptr) throw py::error_already_set();
      if (length < 1) throw py::value_error("chunk_shape must be positive");
    }
    if (__builtin_mul_overflow(chunk_size, length, &chunk_size) || chunk_size > kLargestChunk) {
      throw py::value_error(concatenate("a chunk may have at most ", kLargestChunk, " bytes"));
    }
    axes.emplace_back(length, out.strides(i),
                      picks.is_none()
                          ? Picks{.indices{}, .positions{}, .count = out.shape(i)}
                          : picks_of(picks[py::int_(i)].cast<py::tuple>(), out.shape(i)));
  }
  return axes;
}

}  // namespace fastchunk::binding
