#pragma once

#include "engine/job.hpp"

namespace fastchunk::binding {

// Takes the GIL back now and then to run signal handlers, and ends the job if one raises.
void run_without_gil(Job& job);

}  // namespace fastchunk::binding
