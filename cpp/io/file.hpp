#pragma once

#include <optional>

#include "io/calls.hpp"

namespace fastchunk {

// Compares two versions of a file that has been open all along. The time of change is ignored,
// because renaming or removing the file changes that too.
inline bool has_same_contents(const Version& a, const Version& b) {
  return a[0] == b[0] && a[1] == b[1] && a[2] == b[2];
}

// A file that is read with system calls. It is never mapped, because the process would be killed if
// a mapped file shrank.
class File {
 public:
  // Closing any descriptor of a file drops all of the process's POSIX locks on it. A file that the
  // program's own library would keep open must therefore be closed with `keeps_locks`.
  enum class Closing : uint8_t { at_once, keeps_locks, never };

  // Opens `path`. If it is missing or is a folder, `exists` returns false. Throws Failure if it
  // cannot be opened for another reason, or is a special file such as a pipe.
  explicit File(const char* path, Closing closing = Closing::at_once);
  // Borrows a descriptor. A duplicate would keep HDF5's lock on the file after the program has
  // closed it. The caller must check afterwards that the owner has not closed it meanwhile.
  explicit File(int descriptor);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  // False if the file does not exist, which for a Zarr store includes a folder in its place.
  bool exists() const { return absence_ == 0; }
  [[noreturn]] void report_absence() const;

  size_t size() const { return size_; }
  // Returns the version that the file had when it was opened, or zeros if it does not exist.
  const Version& version() const { return version_; }
  bool is_settled() const { return is_settled_; }
  // True if the file has been written to in place since it was opened.
  bool has_changed() const;
  void read(size_t offset, size_t size, uint8_t* into) const;
  // Closes the file early. Its size and version are still known, but it cannot be read.
  void let_go();

 private:
  void measure();
  void close() const;

  int descriptor_;
  Closing closing_;
  int absence_ = 0;  // The errno that showed the file to be absent, or 0.
  size_t size_ = 0;
  Version version_{};
  bool is_settled_ = false;
};

// These return nothing if `stat` fails.
std::optional<Version> version_at(const char* path);
std::optional<Version> version_of(int descriptor);
// This also returns nothing if the version is not settled.
std::optional<Version> settled_version_at(const char* path);

// True if nothing is at the path, not even a link.
bool is_absent(const char* path);

// Throws the Failure for an errno.
[[noreturn]] void refused_by_system(int error);

}  // namespace fastchunk
