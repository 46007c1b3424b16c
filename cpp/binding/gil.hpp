#pragma once

#include <pybind11/pybind11.h>

#include "engine/runtime.hpp"

namespace fastchunk::binding {

// Runs `work` without the GIL. The runtime's poll periodically reacquires the GIL to run signal
// handlers, and aborts the work if one raises. Unless `meanwhile` is None, this thread also calls
// it once, if possible while the helper threads are working. If the work fails first, `meanwhile`
// is not called.
void without_gil(Runtime& runtime, const std::function<void()>& work,
                 pybind11::handle meanwhile = Py_None);

}  // namespace fastchunk::binding
