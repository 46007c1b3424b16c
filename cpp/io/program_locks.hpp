// Keeps the program's POSIX locks (`lockf` and `fcntl`), which the system drops as soon as the
// process closes any descriptor of the locked file.
#pragma once

namespace fastchunk::program_locks {

// True if the program may hold such a lock. Another process's shared lock could hide the program's,
// so any process's lock counts.
bool may_be_held_on(int descriptor);

// Closes the descriptor, unless its file is locked. It is then set aside, and closed by a later
// call that finds the lock gone.
void close_once_unlocked(int descriptor) noexcept;

// Returns a descriptor of this file that has been set aside, or -1. Reusing those keeps their
// number from growing with each read.
int reuse(const char* path);

}  // namespace fastchunk::program_locks
