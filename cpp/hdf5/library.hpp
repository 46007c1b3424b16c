// The functions of HDF5 that fastchunk calls. It does not link against HDF5, but uses the library
// that h5py has loaded. The caller must hold h5py's lock during every call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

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
  Function<int(Id, Id, VisitChunk, void*)> visit_chunks{find("H5Dchunk_iter")};
  Function<int(Id, Id, uint64_t*)> count_chunks{find("H5Dget_num_chunks")};
  Function<int(Id, const int64_t*, uint64_t*)> get_stored_size{find("H5Dget_chunk_storage_size")};
  // Only HDF5 2 takes the size of the buffer as a last argument. Older versions ignore it.
  Function<int(Id, Id, const int64_t*, uint32_t*, void*, size_t*)> read_chunk{
      find("H5Dread_chunk2") != 0 ? find("H5Dread_chunk2") : find("H5Dread_chunk")};
  Function<int(Id, Id, uint32_t, const int64_t*, size_t, const void*)> write_chunk{
      find("H5Dwrite_chunk")};
  Function<int(Id, int, VisitError, void*)> visit_errors{find("H5Ewalk2")};
  Function<int(Id)> release{find("H5Idec_ref")};

  // Both versions of this record begin with the file's number and the object's address.
  bool has_tokens = find("H5Oget_info3") != 0;
  Function<int(Id, void*, unsigned)> get_object{find(has_tokens ? "H5Oget_info3" : "H5Oget_info2")};
  Function<int(Id)> get_kind_of_space{find("H5Sget_simple_extent_type")};
  Function<Id(Id)> get_type{find("H5Dget_type")};
  Function<int(Id, Id)> are_same_type{find("H5Tequal")};
  Function<int64_t(Id)> get_size_of_type{find("H5Tget_size")};
  Function<int64_t(Id)> get_offset{find("H5Dget_offset")};
  Function<int64_t(Id)> get_storage_size{find("H5Dget_storage_size")};
  Function<int(Id, int*)> get_kind_of_index{find("H5Dget_chunk_index_type")};
  Function<Id(Id)> get_access_properties{find("H5Dget_access_plist")};
  Function<int(Id, size_t*, size_t*, double*)> get_chunk_cache{find("H5Pget_chunk_cache")};

  Function<Id(Id)> get_creation_properties{find("H5Dget_create_plist")};
  Function<int(Id)> get_layout{find("H5Pget_layout")};
  Function<int(Id)> count_external_files{find("H5Pget_external_count")};
  Function<int(Id, int, int64_t*)> get_chunk_shape{find("H5Pget_chunk")};
  Function<int(Id, unsigned*)> get_chunk_options{find("H5Pget_chunk_opts")};
  Function<int(Id)> count_filters{find("H5Pget_nfilters")};
  Function<int(Id, unsigned, unsigned*, size_t*, unsigned*, size_t, char*, unsigned*)> get_filter{
      find("H5Pget_filter2")};
  Function<int(Id, int*)> get_fill_time{find("H5Pget_fill_time")};
  Function<int(Id, int*)> get_kind_of_fill{find("H5Pfill_value_defined")};
  Function<int(Id, Id, void*)> get_fill_value{find("H5Pget_fill_value")};

  Function<Id(Id)> get_file{find("H5Iget_file_id")};
  Function<int(Id, unsigned*)> get_intent{find("H5Fget_intent")};
  Function<Id(Id)> get_file_access_properties{find("H5Fget_access_plist")};
  Function<Id(Id)> get_file_creation_properties{find("H5Fget_create_plist")};
  Function<Id(Id)> get_driver{find("H5Pget_driver")};
  Function<int(Id, uint64_t*)> get_user_block{find("H5Pget_userblock")};
  Function<int(Id, Id, int**)> get_descriptor{find("H5Fget_vfd_handle")};

  // The standard integers and floats, with NumPy's name for each.
  struct Number {
    std::string name;
    const Id* type;
  };
  std::vector<Number> numbers = find_numbers();

 private:
  std::vector<Number> find_numbers() const;
};

// Owns the ID that a call has returned, and throws if that call has failed.
class Handle {
 public:
  Handle(const Library& library, Id id) : library_(library), id_(id) {
    if (id < 0) library.fail("describe the dataset");
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { library_.release(id_); }

  Id id() const { return id_; }

 private:
  const Library& library_;
  Id id_;
};

}  // namespace fastchunk::hdf5
