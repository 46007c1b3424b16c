// What it takes to put a finished file or folder in its place, so that it survives a power cut.
#pragma once

#include <cstdint>
#include <string>

namespace fastchunk {

enum class Renaming : uint8_t {
  to_free_name,  // fails with EEXIST if something is there
  exchanging,    // swaps the two
};

// Renames in one atomic step. Returns false, having changed nothing, if the system cannot do that.
bool rename_atomically(const std::string& from, const std::string& to, Renaming how);

// Gives `to` the list of who may use `from`, on a system where a file's mode does not say that.
void copy_access_list(const std::string& from, const std::string& to);

// Returns once the file, or the folder's list of names, is on the disk.
void sync_path(const std::string& path);

}  // namespace fastchunk
