// Replaces files atomically, so that a reader sees either all of the old contents or all of the
// new.
#pragma once

#include <string>

#include "io/file.hpp"

namespace fastchunk {

// A part of a file's new contents. It is either in memory, or is to be copied from another file.
struct Segment {
  Bytes memory{};
  const File* file = nullptr;
  Range in_file{};

  size_t size() const { return file != nullptr ? in_file.size() : memory.size(); }
};

// Segments of other files are copied through a buffer of at most this size.
constexpr size_t kCopyBufferSize = 512 * kKiB;

// Writes the segments to a temporary file, making any missing folders, and then renames it. If this
// throws, the temporary file has been removed.
void replace_file(const std::string& path, std::span<const Segment> segments);

// Removes the file. It is not an error if the file does not exist.
void remove_file(const std::string& path);

// True if both are open on the same file, which therefore was not replaced between the openings.
bool are_same_file(const File& first, const File& second);

}  // namespace fastchunk
