// Decides whether a file's timestamp is old enough that any later change would alter it.
//
// Timestamps advance in steps, so two changes within one step get the same timestamp. A version can
// be trusted only after that step has ended, by the clock that stamped the file. On a network file
// system that is the server's clock, which may differ from ours by any amount.
#pragma once

#include "io/calls.hpp"

namespace fastchunk {

// True if any further change to the file will give it another change time. `status` has just been
// read from `descriptor`, or from `path` if the descriptor is negative.
bool has_settled(const calls::Status& status, int descriptor, const char* path);

}  // namespace fastchunk
