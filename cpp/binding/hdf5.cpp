// Binds the direct calls into HDF5, which would take many times as long through h5py. The Python
// caller holds h5py's lock during each.
#include <numeric>

#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "hdf5/writes.hpp"

namespace fastchunk::binding {
namespace {

using hdf5::Dataset;
using hdf5::Id;
using hdf5::Library;

// Returns `call()`, which runs with the GIL. An error of a Python file object takes precedence over
// the failure that it has caused in HDF5.
template <class Call>
auto with_errors_of_file_objects(const Call& call) {
  try {
    auto result = call();
    if (PyErr_Occurred() == nullptr) return result;
  } catch (const Failure&) {
    if (PyErr_Occurred() == nullptr) throw;
  }
  throw py::error_already_set();
}

Library library_of(const py::function& address_of) {
  Library library{[&](const char* name) { return address_of(name).cast<uintptr_t>(); }};
  library.find = nullptr;
  return library;
}

py::tuple shape(const Library& library, Id id) { return tuple_of(Dataset(library, id).shape()); }

bool has_no_index(const Library& library, Id id) {
  return with_errors_of_file_objects([&] { return Dataset(library, id).has_no_index(); });
}

std::shared_ptr<FileIndex> copy_index(const Library& library, Id id, const Encoding& encoding) {
  return with_errors_of_file_objects(
      [&] { return std::make_shared<FileIndex>(Dataset(library, id).copy_index(encoding.grid)); });
}

Position row_of(const py::array& positions, size_t nth) {
  const auto rank = static_cast<size_t>(positions.shape(1));
  return {static_cast<const int64_t*>(positions.data()) + nth * rank, rank};
}

// Reads stored chunks into `memory` until the next one does not fit, and returns how many extents
// it has filled in. A chunk that it cannot read is marked as absent, and is left to h5py.
size_t fetch_chunks(const Library& library, Id id, const py::array& corners, py::handle rows,
                    py::handle memory) {
  const Dataset dataset(library, id);
  const auto extents = span_of<Extent>(rows);
  const auto room = span_of<uint8_t>(memory);
  if (span_of<const int64_t>(corners).size() != extents.size() * corners.shape(1)) {
    throw py::value_error("the lengths differ");
  }
  size_t nth = 0;
  Runtime runtime;
  without_gil(runtime, [&] {
    for (size_t used = 0; nth < extents.size(); ++nth) {
      Extent& extent = extents[nth] = {extents[nth].chunk, Extent::kAbsent};
      try {
        const size_t size = dataset.stored_size(row_of(corners, nth));
        if (size > room.size() - used && nth != 0) break;
        if (size == 0 || size > room.size() - used) continue;
        const auto skipped = dataset.read(row_of(corners, nth), room.subspan(used, size));
        if (!skipped) continue;
        extent = {extent.chunk, 0, int64_t(used), int64_t(size), *skipped};
        used += size;
      } catch (Failure& failure) {
        failure.chunk = extent.chunk;
        throw;
      }
    }
  });
  return nth;
}

void store_chunks(const Library& library, Id id, const Encoding& encoding,
                  const py::array& positions, const py::list& stored) {
  const Dataset dataset(library, id);
  std::vector<Buffer> buffers;
  for (const py::handle bytes : stored) buffers.emplace_back(bytes);
  if (span_of<const int64_t>(positions).size() != buffers.size() * encoding.grid.rank()) {
    throw py::value_error("the lengths differ");
  }
  Runtime runtime = runtime_of(py::none());
  without_gil(runtime, [&] {
    const bool is_new = dataset.has_no_index();
    for (size_t nth = 0; nth < buffers.size(); ++nth) {
      try {
        hdf5::store(dataset, encoding, row_of(positions, nth), buffers[nth].bytes(), is_new,
                    *runtime.kernels);
      } catch (Failure& failure) {
        failure.chunk = nth;
        throw;
      }
    }
  });
}

void write(const Library& library, Id id, const Encoding& encoding, const HeldTargets& targets,
           py::handle origin, const std::vector<size_t>& batches) {
  const Dataset dataset(library, id);
  const WriteJob job = write_job_of(encoding, *targets.targets, origin);
  if (std::reduce(batches.begin(), batches.end()) != job.targets.blobs().size()) {
    throw py::value_error("the batches must hold every chunk");
  }
  Runtime unpolled;
  without_gil(unpolled, [&] {
    // A signal handler may have run since the caller looked at the shape.
    if (dataset.shape() != job.shape) unsupported("resizing during a write");
    hdf5::write(dataset, job, batches);
  });
}

}  // namespace

void define_hdf5(py::module_& module) {
  py::class_<Library>(module, "Hdf5")
      .def(py::init(&library_of))
      .def("shape", shape)
      .def("has_no_index", has_no_index)
      .def("copy_index", copy_index)
      .def("fetch_chunks", fetch_chunks)
      .def("store_chunks", store_chunks)
      .def("write", write);
}

}  // namespace fastchunk::binding
