// Changing a file so that whoever opens it, at any moment, finds all of the old or all of the new.
#pragma once

#include <mutex>
#include <string>

#include "base/bytes.hpp"

namespace fastchunk {

// While a thread holds this, no other in the process replaces the file. Hold one at a time.
std::unique_lock<std::mutex> own_path(const std::string& path);

// Writes the parts aside, making any missing folders, then renames. Throws Failure, and then
// leaves nothing behind.
void replace_file(const std::string& path, std::span<const Bytes> parts);

// The file need not exist.
void remove_file(const std::string& path);

}  // namespace fastchunk
