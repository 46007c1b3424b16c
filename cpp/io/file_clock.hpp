// Decides whether a file's timestamp is old enough that any later change would alter it.
//
// Timestamps advance in steps, so two changes within one step get the same timestamp. A version can
// be trusted only after that step has ended, by the clock that stamped the file. On a network file
// system that is the server's clock, which may differ from ours by any amount.
#pragma once

#include <sys/stat.h>

#include <chrono>

namespace fastchunk {

// True if the file system is of a known local type. Any other is assumed to have a clock of its
// own, and to be shared with other machines. `path` is used if the descriptor is negative.
bool is_local(int descriptor, const char* path);

// Returns the time at which the file or its metadata last changed, since the epoch.
std::chrono::nanoseconds change_time(const struct stat& status);

// True if any further change to the file will give it another change time. `status` has just been
// read from `descriptor`, or from `path` if the descriptor is negative.
bool has_settled(const struct stat& status, int descriptor, const char* path);

}  // namespace fastchunk
