#include "binding/views.hpp"

#include <algorithm>
#include <charconv>

#include "read/cache.hpp"

namespace fastchunk::binding {
namespace {

constexpr unsigned kMostThreads = 1024;

// Returns the addresses from an array's lowest byte to just after its highest.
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

}  // namespace

Buffer::Buffer(py::handle object) {
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_ANY_CONTIGUOUS) != 0) {
    throw py::error_already_set();
  }
}

HeldTable::HeldTable(py::handle described, const Targets& targets, const py::array& array) {
  const py::object blobs = field<"blobs">(described);
  size_t count = targets.blobs().size();
  if (py::isinstance<py::list>(blobs)) {
    hold(blobs, array);
    count = blobs_.size();
  } else {
    table.folder = blobs.cast<const Folder*>();
  }
  if (const py::object extents = field<"extents">(described); !extents.is_none()) {
    table.extents = span_of<const Extent>(extents);
    for (const Extent& extent : *table.extents) {
      if (static_cast<size_t>(extent.chunk) >= targets.chunks().size() ||
          static_cast<size_t>(extent.blob) + 1 > count) {
        throw py::index_error("an extent names no chunk, or no blob");
      }
    }
  } else if (count != targets.blobs().size() && !field<"end_to_end">(described).cast<bool>()) {
    throw py::value_error(concatenate("got ", count, " chunks, expected ", targets.blobs().size()));
  }
  if (const py::object indexes = field<"shard_indexes">(described); !indexes.is_none()) {
    table.shard_indexes = indexes.cast<Cache*>();
  }
  table.shards_entered = field<"shards_entered">(described).cast<size_t>();
  table.paths_may_be_missing = field<"paths_may_be_missing">(described).cast<bool>();
}

void HeldTable::hold(const py::list& chunks, const py::array& array) {
  const Range bounds = bounds_of(array);
  // Iterate over a copy, because converting a path runs Python code that could change the list.
  const py::tuple snapshot(chunks);
  blobs_.reserve(snapshot.size());
  buffers_.reserve(snapshot.size());
  for (const py::handle chunk : snapshot) {
    const size_t index = blobs_.size();
    blobs_.push_back(blob_of(chunk, index));
    if (overlaps(blobs_.back().memory, array, bounds)) {
      throw py::value_error(concatenate("chunk ", index, " shares memory with out"));
    }
  }
  table.blobs = blobs_;
}

Blob HeldTable::blob_of(py::handle chunk, size_t index) {
  if (chunk.is_none()) return {};
  // Strings are excluded here because NumPy's strings also support the buffer protocol.
  if (PyObject_CheckBuffer(chunk.ptr()) != 0 && !py::isinstance<py::str>(chunk)) {
    try {
      return {.kind = Blob::Kind::memory, .memory = buffers_.emplace_back(chunk).bytes()};
    } catch (py::error_already_set& error) {
      py::raise_from(error, PyExc_ValueError,
                     concatenate("chunk ", index, " is not one contiguous buffer").c_str());
      throw py::error_already_set();
    }
  }
  if (py::isinstance<py::str>(chunk) || py::hasattr(chunk, "__fspath__")) {
    PyObject* path = nullptr;
    if (PyUnicode_FSConverter(chunk.ptr(), static_cast<void*>(&path)) == 0) {
      throw py::error_already_set();
    }
    owners_.push_back(py::reinterpret_steal<py::object>(path));
    return {.kind = Blob::Kind::path, .path = PyBytes_AsString(path)};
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
  const py::object base = array.base();  // NumPy collapses chains of views to one base
  return base && py::isinstance<py::array>(base) && base.cast<py::array>().owndata();
}

View view_of(const py::array& array, const Targets& targets) {
  if (holds_objects(array.dtype())) {
    throw py::type_error("out must have a dtype of fixed size, without Python objects");
  }
  if (!std::ranges::equal(std::span(array.shape(), array.ndim()), targets.shape())) {
    throw py::value_error("the array has not the shape of its targets");
  }
  return {static_cast<uint8_t*>(const_cast<void*>(array.data())),
          static_cast<size_t>(array.itemsize()),
          {array.strides(), array.strides() + array.ndim()}};
}

Conversion conversion_between(size_t from_size, size_t to_size, py::handle held) {
  Conversion conversion = held.is_none() ? Conversion() : held.cast<HeldConversion&>().operations;
  if (conversion.empty()
          ? from_size != to_size
          : conversion.front().from_size() != from_size || conversion.back().to_size() != to_size) {
    throw py::value_error("the conversion does not fit the elements");
  }
  return conversion;
}

Runtime runtime_of(py::handle threads) {
  const char* text = std::getenv("FASTCHUNK_NUM_THREADS");
  int64_t limit = 0;
  if (!threads.is_none()) {
    limit = PyNumber_AsSsize_t(threads.ptr(), nullptr);
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (limit < 1) throw py::value_error("threads must be at least 1");
  } else if (text != nullptr && *text != 0 &&
             (*std::from_chars(text, text + std::strlen(text), limit).ptr != '\0' || limit < 1)) {
    throw py::value_error(
        concatenate("FASTCHUNK_NUM_THREADS is '", text, "'; expected a positive integer"));
  }
  Runtime runtime{&selected_kernels()};
  (threads.is_none() ? runtime.cores : runtime.threads) = std::min<int64_t>(limit, kMostThreads);
  return runtime;
}

}  // namespace fastchunk::binding
