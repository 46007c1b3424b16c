// Direct calls into HDF5, which would take many times as long through h5py. fastchunk does not link
// against HDF5. The Python caller looks up the functions in the HDF5 library that h5py uses, and
// holds h5py's lock during each call.
#include "binding/gil.hpp"
#include "binding/views.hpp"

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

// Clamps a value from the chunk index to 2^62, so that a corrupt one cannot become negative.
// Negative values have special meanings in an Extent.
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

// Lists the dataset's stored chunks with H5Dchunk_iter, or returns nothing if HDF5 fails. It holds
// the GIL throughout, because h5py's driver for file objects calls into Python.
std::optional<FileIndex> walk_index(uintptr_t iterate, int64_t dataset, const Encoding& encoding) {
  Walk walk{encoding.grid.chunk_shape};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes has found the function.
  const int status = reinterpret_cast<Iterate>(iterate)(dataset, 0, visit, &walk);
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  if (status > 0) throw std::bad_alloc();
  return status == 0 ? std::optional(std::move(walk.index)) : std::nullopt;
}

// Returns the dataset's shape, or None if it has no axes or HDF5 fails. `functions` holds the
// addresses of H5Dget_space, H5Sget_simple_extent_dims and H5Sclose.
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

// Reads and writes a dataset's stored chunks, each identified by a row of `corners`. Callers leave
// any chunk that fails here to h5py, which can tell an unwritten chunk from an error, and raises an
// exception for an error.
class RawChunks {
 public:
  // The addresses are those of H5Dget_chunk_storage_size, H5Dread_chunk and H5Dwrite_chunk.
  RawChunks(const std::array<uintptr_t, 3>& functions, int64_t dataset, const py::array& corners)
      : functions_(functions),
        dataset_(dataset),
        corners_(span_of<const int64_t>(corners)),
        count_(corners.shape(0)),
        rank_(corners.shape(1)) {}

  size_t count() const { return count_; }

  // Returns 0 if the chunk is unwritten, or if HDF5 fails.
  size_t size_of(size_t nth) const {
    uint64_t size = 0;
    return call(0, dataset_, corner(nth), &size) ? size : 0;
  }

  // Reads a stored chunk, and returns false on failure. Only HDF5 2 takes the buffer size as a last
  // argument to H5Dread_chunk. Older versions ignore it.
  bool read(size_t nth, uint32_t& skipped, uint8_t* into, size_t size) const {
    return call(1, dataset_, kDefault, corner(nth), &skipped, into, &size);
  }

  bool write(size_t nth, Bytes stored) const {
    return call(2, dataset_, kDefault, uint32_t{0}, corner(nth), stored.size(), stored.data());
  }

 private:
  static constexpr int64_t kDefault = 0;

  const int64_t* corner(size_t nth) const { return &corners_[nth * rank_]; }

  template <class... Arguments>
  bool call(size_t function, Arguments... arguments) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes has found the function.
    const auto found = reinterpret_cast<int (*)(Arguments...)>(functions_.at(function));
    return found != nullptr && found(arguments...) >= 0;
  }

  std::array<uintptr_t, 3> functions_;
  int64_t dataset_;
  std::span<const int64_t> corners_;
  size_t count_;
  size_t rank_;
};

// Reads stored chunks into `memory` until the next one does not fit, and returns how many extents
// it has filled in. A chunk that it cannot read is marked as absent, and is left to h5py.
size_t fetch_chunks(const std::array<uintptr_t, 3>& functions, int64_t dataset,
                    const py::array& corners, py::handle rows, py::handle memory) {
  const RawChunks chunks(functions, dataset, corners);
  const auto extents = span_of<Extent>(rows);
  const auto room = span_of<uint8_t>(memory);
  if (extents.size() != chunks.count()) throw py::value_error("the lengths differ");
  size_t nth = 0;
  Runtime runtime;
  without_gil(runtime, [&] {
    for (size_t used = 0; nth < chunks.count(); ++nth) {
      const size_t size = chunks.size_of(nth);
      if (size > room.size() - used && nth != 0) break;
      uint32_t skipped = 0;
      const bool is_read =
          size != 0 && size <= room.size() - used && chunks.read(nth, skipped, &room[used], size);
      extents[nth] = is_read ? Extent{extents[nth].chunk, 0, int64_t(used), int64_t(size), skipped}
                             : Extent{extents[nth].chunk, Extent::kAbsent};
      used += is_read ? size : 0;
    }
  });
  return nth;
}

// Writes the stored chunks, and returns the numbers of those that h5py must write instead. These
// are the chunks that failed and, with `may_have_masks`, those whose old version skipped a filter.
std::vector<size_t> store_chunks(const std::array<uintptr_t, 3>& functions, int64_t dataset,
                                 const py::array& corners, const py::list& stored,
                                 bool may_have_masks) {
  const RawChunks chunks(functions, dataset, corners);
  std::vector<Buffer> buffers;
  for (const py::handle bytes : stored) buffers.emplace_back(bytes);
  if (buffers.size() != chunks.count()) throw py::value_error("the lengths differ");
  std::vector<size_t> left;
  Runtime runtime;
  without_gil(runtime, [&] {
    Arena arena;
    for (size_t nth = 0; nth < chunks.count(); ++nth) {
      const size_t old_size = may_have_masks ? chunks.size_of(nth) : 0;
      uint32_t skipped = 0;
      arena.reset();
      const bool skipped_no_filter =
          old_size == 0 ||
          (old_size <= UINT32_MAX && chunks.read(nth, skipped, arena.take(old_size), old_size) &&
           skipped == 0);
      if (!skipped_no_filter || !chunks.write(nth, buffers[nth].bytes())) left.push_back(nth);
    }
  });
  return left;
}

}  // namespace

void define_hdf5(py::module_& module) {
  module.def("walk_hdf5_index", walk_index);
  module.def("hdf5_shape", shape_of);
  module.def("fetch_hdf5_chunks", fetch_chunks);
  module.def("store_hdf5_chunks", store_chunks);
}

}  // namespace fastchunk::binding
