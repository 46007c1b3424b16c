#pragma once

#include <pybind11/pybind11.h>

#include "engine/runtime.hpp"

namespace fastchunk::binding {

// Runs `work` without the GIL. The runtime's poll takes it back now and then to run signal
// handlers, and ends the work if one raises. Unless `meanwhile` is None, this thread calls it once,
// if possible while helpers are getting on with the work.
void without_gil(Runtime& runtime, const std::function<void()>& work,
                 pybind11::handle meanwhile = Py_None);

}  // namespace fastchunk::binding
