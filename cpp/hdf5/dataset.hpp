#pragma once

#include "engine/chunk_table.hpp"
#include "hdf5/library.hpp"

namespace fastchunk::hdf5 {

// An open dataset's stored chunks, each of which is named by the position of its first element.
// Methods throw Failure if HDF5 fails.
class Dataset {
 public:
  Dataset(const Library& library, Id id) : library_(library), id_(id) {}

  std::vector<int64_t> shape() const;
  // True until the first chunk is written. HDF5 would then return garbage for a chunk's bytes.
  bool has_no_index() const;
  FileIndex copy_index(const Grid& grid) const;
  // Returns an index that has contiguous storage as its only chunk, if that has been allocated.
  FileIndex index_of_contiguous(size_t rank) const;

  // Returns 0 for most chunks that have not been written. `read` tells the others.
  size_t stored_size(Position corner) const;
  // Reads a chunk of `stored_size` bytes, and returns its mask of skipped filters, or nothing if it
  // has not been written.
  std::optional<uint32_t> read(Position corner, std::span<uint8_t> into) const;
  void write(Position corner, Bytes stored, uint32_t skipped) const;

 private:
  const Library& library_;
  Id id_;
};

std::vector<int64_t> corner_of(Position chunk, const Grid& grid);

}  // namespace fastchunk::hdf5
