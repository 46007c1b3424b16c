#include "hdf5/dataset.hpp"

#include "base/failure.hpp"

namespace fastchunk::hdf5 {
namespace {

// Clamps a value from the chunk index to 2^62, so that a corrupt one cannot become negative.
// Negative values have special meanings in an Extent.
int64_t bounded(uint64_t value) { return static_cast<int64_t>(std::min(value, uint64_t{1} << 62)); }

struct Walk {
  const std::vector<int64_t>& chunk_shape;
  FileIndex index{chunk_shape.size()};
  std::vector<int64_t> position = std::vector<int64_t>(chunk_shape.size());
};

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

// Throws the last call's failure, unless it says only that the chunk has not been written. HDF5
// uses the second message once such a chunk is in its cache.
void require_unwritten(const Library& library, const char* action) {
  const std::string cause = library.last_error();
  for (const char* unwritten : {"storage is not allocated", "chunk address isn't defined"}) {
    if (cause.find(unwritten) != std::string::npos) return;
  }
  library.fail(action);
}

}  // namespace

std::vector<int64_t> Dataset::shape() const {
  std::array<int64_t, kMostAxes> lengths{};
  const Id space = library_.get_space(id_);
  const int rank = space < 0 ? -1 : library_.get_lengths(space, lengths.data(), nullptr);
  if (rank < 0) library_.fail("give the shape");
  library_.release(space);
  return {lengths.begin(), lengths.begin() + rank};
}

// Only counting the chunks is conclusive, but it can take seconds in a sparse index. So this first
// asks for one chunk's size, which gives a nonzero size or an error if there is an index. Counting
// also flushes the chunks that are only in HDF5's cache, which may create the index.
bool Dataset::has_no_index() const {
  const std::array<int64_t, kMostAxes> origin{};
  uint64_t size = 0;
  if (library_.get_stored_size(id_, origin.data(), &size) < 0 || size != 0) return false;
  const Id space = library_.get_space(id_);
  uint64_t count = 0;
  if (space < 0 || library_.count_chunks(id_, space, &count) < 0) library_.fail("count the chunks");
  library_.release(space);
  return count == 0;
}

FileIndex Dataset::copy_index(const Grid& grid) const {
  Walk walk{grid.chunk_shape};
  const int status = library_.visit_chunks(id_, kDefault, visit, &walk);
  if (status > 0) throw std::bad_alloc();
  if (status < 0) library_.fail("list the chunks");
  return std::move(walk.index);
}

FileIndex Dataset::index_of_contiguous(size_t rank) const {
  FileIndex index(rank);
  // The offset does not show whether storage is allocated if the file has a user block.
  if (const int64_t size = library_.get_storage_size(id_); size != 0) {
    index.add(std::vector<int64_t>(rank), {0, 0, bounded(library_.get_offset(id_)), bounded(size)});
  }
  return index;
}

size_t Dataset::stored_size(Position corner) const {
  uint64_t size = 0;
  if (library_.get_stored_size(id_, corner.data(), &size) >= 0) return size;
  require_unwritten(library_, "find the chunk");
  return 0;
}

std::optional<uint32_t> Dataset::read(Position corner, std::span<uint8_t> into) const {
  uint32_t skipped = 0;
  size_t size = into.size();
  if (library_.read_chunk(id_, kDefault, corner.data(), &skipped, into.data(), &size) >= 0) {
    return skipped;
  }
  require_unwritten(library_, "fetch the chunk");
  return std::nullopt;
}

void Dataset::write(Position corner, Bytes stored, uint32_t skipped) const {
  if (library_.write_chunk(id_, kDefault, skipped, corner.data(), stored.size(), stored.data()) <
      0) {
    library_.fail("store the chunk");
  }
}

std::vector<int64_t> corner_of(Position chunk, const Grid& grid) {
  std::vector<int64_t> corner(chunk.size());
  for (size_t axis = 0; axis < chunk.size(); ++axis) {
    corner[axis] = chunk[axis] * grid.chunk_shape[axis];
  }
  return corner;
}

}  // namespace fastchunk::hdf5
