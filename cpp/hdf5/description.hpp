// What HDF5 says about a dataset and its file. Each fact is asked for once.
#pragma once

#include <array>
#include <optional>

#include "hdf5/library.hpp"

namespace fastchunk::hdf5 {

struct Filter {
  int number;  // or -1 if it has more settings than HDF5 can list
  std::vector<unsigned> settings;
  std::string name;
};

struct Description {
  // The first four are HDF5's layouts, in its order.
  enum class Storage : uint8_t { compact, contiguous, chunked, mapped, external };

  std::optional<std::vector<uint64_t>> shape;  // nothing if there is no dataspace
  std::vector<uint64_t> largest_shape;
  const Library::Number* number = nullptr;  // null unless the type is a standard one
  Storage storage = Storage::contiguous;
  std::vector<int64_t> chunk_shape;
  std::vector<Filter> filters;
  bool has_fill_value = false;  // True if unwritten elements may not read as zeros.
  bool may_leave_gaps = false;  // True if a read may leave unwritten elements untouched.
  bool leaves_edges_unfiltered = false;
  bool has_sound_index = false;  // True if a walk of the index would give the right positions.
  size_t cache_size = 0;
};

struct FileDescription {
  unsigned intent = 0;
  Id driver = 0;
  int descriptor = -1;  // unless the driver is the usual one
  bool has_user_block = false;
};

// Returns the number of the file and the address in it. HDF5 never reuses a file's number, and
// gives the same one to a file that is open twice.
std::array<uint64_t, 2> identity_of(const Library& library, Id dataset);
Description describe(const Library& library, Id dataset);
FileDescription describe_file(const Library& library, Id dataset, Id usual_driver);
// The dataset's type must have a fixed size.
std::string fill_value_of(const Library& library, Id dataset);

}  // namespace fastchunk::hdf5
