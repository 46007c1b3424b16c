// On Windows a lock belongs to its handle, so closing another one drops none.
#include "io/program_locks.hpp"

#include "io/calls.hpp"

namespace fastchunk::program_locks {

bool may_be_held_on(int /*descriptor*/) { return false; }

void close_once_unlocked(int descriptor) noexcept { calls::close(descriptor); }

int reuse(const char* /*path*/) { return -1; }

}  // namespace fastchunk::program_locks
