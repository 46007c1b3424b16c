// The calls that differ between systems. `posix/` and `windows/` define them.
//
// A call that returns -1, false or nothing has set `errno`. On Windows, paths are UTF-8, and
// descriptors are those of the C runtime, which Python and HDF5 share.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/bytes.hpp"

#ifndef ESTALE
#define ESTALE 10070  // Python's `errno.ESTALE` on Windows
#endif

namespace fastchunk {

// A file's inode, its size, and the times of its last modification and change, in nanoseconds. If a
// file has the same settled version at two times, it had the same bytes at both. A version is
// settled once no further change can get the same times.
using Version = std::array<int64_t, 4>;

namespace calls {

#ifdef _WIN32
constexpr const char* kSeparators = "/\\";
constexpr bool kAlwaysReplacesOpenFiles = false;
#else
constexpr const char* kSeparators = "/";
constexpr bool kAlwaysReplacesOpenFiles = true;
#endif

struct Status {
  enum class Kind : uint8_t { file, folder, link, special };

  Kind kind;
  uint64_t device;
  Version version;
};

std::optional<Status> status_of(int descriptor);
std::optional<Status> status_at(const char* path);
// This does not follow a link at the end of the path.
std::optional<Status> own_status_at(const char* path);

// True if the file system is of a known local type. Any other is assumed to have a clock of its
// own, and to be shared with other machines. `path` is used if the descriptor is negative.
bool is_local(int descriptor, const char* path);

// Returns the folder's canonical path without a trailing slash, or nothing if it does not exist.
// It may also return nothing if its parent's canonical path with its own name would be right.
std::optional<std::string> real_folder(const std::string& path);

// This also opens a folder, and never waits for a named pipe.
int open_for_reading(const char* path);
// Returns a descriptor through which `read_at` leaves the position of `borrowed` alone. If it is
// another than that, the caller must close it.
int reader_for(int borrowed);
// Returns the number of bytes, which is 0 at the end of the file. `size` must be at most 1 GiB.
ptrdiff_t read_at(int descriptor, size_t offset, size_t size, uint8_t* into);

// Fails with EEXIST if something is at the path.
int create(const char* path);
// There must be at most 1024 pieces, of at most 1 GiB together.
bool write_all(int descriptor, std::span<const Bytes> pieces);
// Returns once no later rename can reach the disk before these bytes, or at once if the file system
// has no such call.
bool wait_for_disk(int descriptor);
bool close(int descriptor);

bool make_folder(const char* path);
bool remove_file(const char* path);
// Whoever opens `to` meanwhile finds either the old file or the new one.
bool rename_over(const char* from, const char* to);

}  // namespace calls
}  // namespace fastchunk
