// The functions of HDF5 that fastchunk calls. It does not link against HDF5, but uses the library
// that h5py has loaded. The caller must hold h5py's lock during every call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace fastchunk::hdf5 {

using Id = int64_t;
inline constexpr Id kDefault = 0;

// Returns the address of the named function, or 0 if HDF5 lacks it.
using Finder = std::function<uintptr_t(const char*)>;

template <class Signature>
class Function;

// Calling a function that HDF5 lacks fails as any other call does, with a negative result.
template <class Result, class... Arguments>
class Function<Result(Arguments...)> {
 public:
  explicit Function(uintptr_t address) : address_(address) {}

  explicit operator bool() const { return address_ != 0; }
  Result operator()(Arguments... arguments) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the system's loader has found the function.
    return *this ? reinterpret_cast<Result (*)(Arguments...)>(address_)(arguments...) : -1;
  }

 private:
  uintptr_t address_;
};

// This is H5E_error2_t.
struct ErrorRecord {
  Id ids[3];
  unsigned line;
  const char* function;
  const char* file;
  const char* description;
};

struct Library {
  using VisitChunk = int (*)(const uint64_t* corner, unsigned skipped, uint64_t offset,
                             uint64_t size, void* context);
  using VisitError = int (*)(unsigned nth, const ErrorRecord* record, void* context);

  // Returns the descriptions of the last call's failure, the outermost first.
  std::string last_error() const;
  // Throws the last call's failure. Unless the system caused it, it counts as unsupported, so that
  // h5py repeats the call and raises its own error.
  [[noreturn]] void fail(const char* action) const;

  Finder find;  // It is used only while the members below are being initialised.

  Function<Id(Id)> get_space{find("H5Dget_space")};
  Function<int(Id, int64_t*, int64_t*)> get_lengths{find("H5Sget_simple_extent_dims")};
  Function<int(Id)> close_space{find("H5Sclose")};
  Function<int(Id, Id, VisitChunk, void*)> visit_chunks{find("H5Dchunk_iter")};
  Function<int(Id, Id, uint64_t*)> count_chunks{find("H5Dget_num_chunks")};
  Function<int(Id, const int64_t*, uint64_t*)> get_stored_size{find("H5Dget_chunk_storage_size")};
  // Only HDF5 2 takes the size of the buffer as a last argument. Older versions ignore it.
  Function<int(Id, Id, const int64_t*, uint32_t*, void*, size_t*)> read_chunk{
      find("H5Dread_chunk2") != 0 ? find("H5Dread_chunk2") : find("H5Dread_chunk")};
  Function<int(Id, Id, uint32_t, const int64_t*, size_t, const void*)> write_chunk{
      find("H5Dwrite_chunk")};
  Function<int(Id, int, VisitError, void*)> visit_errors{find("H5Ewalk2")};
};

}  // namespace fastchunk::hdf5
