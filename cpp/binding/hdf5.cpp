// Binds the direct calls into HDF5, which would take many times as long through h5py. The Python
// caller holds h5py's lock during each.
#include <numeric>

#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "hdf5/description.hpp"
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

py::tuple identity(const Library& library, Id id) {
  const auto [file, address] =
      with_errors_of_file_objects([&] { return hdf5::identity_of(library, id); });
  return py::make_tuple(file, address);
}

// Returns the fields of Python's Description.
py::tuple describe(const Library& library, Id id) {
  constexpr std::array kNames{"compact", "contiguous", "chunked", "virtual", "external"};
  const auto found = with_errors_of_file_objects([&] { return hdf5::describe(library, id); });
  const auto as_tuple = [](const auto& values) { return py::tuple(py::cast(values)); };
  py::list filters;
  for (const hdf5::Filter& filter : found.filters) {
    filters.append(
        py::make_tuple(filter.number, as_tuple(filter.settings), py::bytes(filter.name)));
  }
  return py::make_tuple(
      found.shape ? py::object(as_tuple(*found.shape)) : py::none(), as_tuple(found.largest_shape),
      found.number != nullptr ? py::object(py::str(found.number->name)) : py::none(),
      kNames.at(size_t(found.storage)),
      found.chunk_shape.empty() ? py::object(py::none()) : tuple_of(found.chunk_shape),
      py::tuple(filters), found.has_fill_value, found.may_leave_gaps, found.leaves_edges_unfiltered,
      found.has_sound_index, found.cache_size);
}

py::tuple describe_file(const Library& library, Id id, Id usual_driver) {
  const auto found =
      with_errors_of_file_objects([&] { return hdf5::describe_file(library, id, usual_driver); });
  return py::make_tuple(found.intent, found.driver, found.descriptor, found.has_user_block);
}

py::bytes fill_value(const Library& library, Id id) {
  return with_errors_of_file_objects([&] { return hdf5::fill_value_of(library, id); });
}

std::shared_ptr<FileIndex> index_of_contiguous(const Library& library, Id id, size_t rank) {
  return std::make_shared<FileIndex>(Dataset(library, id).index_of_contiguous(rank));
}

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
      .def("identity", identity)
      .def("describe", describe)
      .def("describe_file", describe_file)
      .def("fill_value", fill_value)
      .def("index_of_contiguous", index_of_contiguous)
      .def("has_no_index", has_no_index)
      .def("copy_index", copy_index)
      .def("fetch_chunks", fetch_chunks)
      .def("store_chunks", store_chunks)
      .def("write", write);
}

}  // namespace fastchunk::binding
