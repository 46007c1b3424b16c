#pragma once

#include "engine/runtime.hpp"

namespace fastchunk::binding {

// Runs `work` without the GIL. The runtime's poll takes it back now and then to run signal
// handlers, and ends the work if one raises.
void without_gil(Runtime& runtime, const std::function<void()>& work);

}  // namespace fastchunk::binding
