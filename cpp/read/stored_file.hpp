#pragma once

#include "read/job.hpp"

namespace fastchunk {

// One version of a file that holds an array's chunks. It keeps no descriptor of its own. Its
// methods throw a Failure with ESTALE if the file has another version.
struct StoredFile {
  std::string path;
  // Unless negative, this is used in place of the path. It belongs to HDF5, and the caller must
  // check after a read that HDF5 has not closed it.
  int descriptor = -1;
  Version version{};

  bool is_same_version() const;
  void require_same_version() const;
  // Runs a job whose extents all lie in this file. The caller must have just checked the version.
  void read(Job job) const;
};

// Copies those of the job's chunks that are in its cache, and returns the numbers of the others.
std::vector<int64_t> copy_cached(Job job);

}  // namespace fastchunk
