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

// What must hold for a file to be replaced.
struct Precondition {
  // The version that the file must still have, or zeros if it must still be absent. The caller
  // keeps that file open, so that no other can get its inode.
  std::optional<Version> version{};
  // True if no lock excludes the other writers. They then take turns at checking and renaming, by
  // creating a file for that moment.
  bool takes_turns = false;
  // The caller's own open file. Where that could block the rename, it is closed after the check.
  File* old = nullptr;
};

// Writes the segments to a temporary file, making any missing folders, and then renames it. If a
// file is already there, the new one is on disk before it takes that one's place. With no segments,
// this removes the file instead. Returns false, having changed nothing, if the precondition fails.
// No temporary file is left, even if this throws.
bool replace_file(const std::string& path, std::span<const Segment> segments,
                  const Precondition& precondition);

// Makes the folders that lead to `path`. A failure shows when the path is opened.
void make_folder_of(const std::string& path);

}  // namespace fastchunk
