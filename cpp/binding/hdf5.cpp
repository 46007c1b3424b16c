// Calls into HDF5 that would take many times as long through h5py. fastchunk does not link HDF5:
// Python finds the functions of h5py's library, and holds h5py's lock.
#include "binding/parts.hpp"

namespace fastchunk::binding {
namespace {

// These are the signatures of H5Dchunk_iter and of its callback, from HDF5 1.14 on.
using Visit = int (*)(const uint64_t* corner, unsigned skipped, uint64_t offset, uint64_t size,
                      void* context);
using Iterate = int (*)(int64_t dataset, int64_t transfer_properties, Visit visit, void* context);

struct Walk {
  const std::vector<int64_t>& chunk_shape;
  FileIndex index{chunk_shape.size()};
  std::vector<int64_t> position = std::vector<int64_t>(chunk_shape.size());
};

// A damaged index must not wrap around into the meanings of negative values.
int64_t bounded(uint64_t value) { return static_cast<int64_t>(std::min(value, uint64_t{1} << 62)); }

int visit(const uint64_t* corner, unsigned skipped, uint64_t offset, uint64_t size, void* context) {
  Walk& walk = *static_cast<Walk*>(context);
  for (size_t axis = 0; axis < walk.position.size(); ++axis) {
    walk.position[axis] = bounded(corner[axis]) / walk.chunk_shape[axis];
  }
  try {
    walk.index.add(walk.position, {0, 0, bounded(offset), bounded(size), skipped});
  } catch (const std::bad_alloc&) {  // No exception may pass through HDF5.
    return 1;
  }
  return 0;
}

// The GIL is kept, because h5py's driver for file objects calls Python.
std::optional<FileIndex> walk_index(uintptr_t iterate, int64_t dataset, const Encoding& encoding) {
  Walk walk{encoding.grid.chunk_shape};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes has found the function.
  const int status = reinterpret_cast<Iterate>(iterate)(dataset, 0, visit, &walk);
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  if (status > 0) throw std::bad_alloc();
  return status == 0 ? std::optional(std::move(walk.index)) : std::nullopt;
}

// The addresses are those of H5Dget_space, H5Sget_simple_extent_dims and H5Sclose.
py::object shape_of(const std::array<uintptr_t, 3>& functions, int64_t dataset) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  const auto get_space = reinterpret_cast<int64_t (*)(int64_t)>(functions[0]);
  const auto get_lengths = reinterpret_cast<int (*)(int64_t, int64_t*, int64_t*)>(functions[1]);
  const auto close = reinterpret_cast<int (*)(int64_t)>(functions[2]);
  // NOLINTEND(performance-no-int-to-ptr)
  const int64_t space = get_space(dataset);
  if (space < 0) return py::none();
  std::array<int64_t, kMostAxes> lengths;
  const int rank = get_lengths(space, lengths.data(), nullptr);
  close(space);
  return rank > 0 ? py::object(tuple_of({lengths.data(), size_t(rank)})) : py::none();
}

}  // namespace

void define_hdf5(py::module_& module) {
  module.def("walk_hdf5_index", walk_index);
  module.def("hdf5_shape", shape_of);
}

}  // namespace fastchunk::binding
