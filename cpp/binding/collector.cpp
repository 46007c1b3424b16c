// Turns Python's garbage collector off and on for `_storage/collector.py`.
//
// This is in C++ so that no other thread, signal handler or finalizer can run between the steps. A
// Python lock would not do, because a finalizer could wait for h5py's lock while holding it.
#include <pybind11/critical_section.h>

#include "binding/parts.hpp"

namespace fastchunk::binding {

void define_collector(py::module_& module) {
  module.def("begin_pause", [](py::set pauses, py::handle pause) {
    const py::scoped_critical_section alone(pauses);
    if (PyGC_Disable() != 0 || !pauses.empty()) pauses.add(pause);
  });
  module.def("end_pause", [](const py::set& pauses, py::handle pause) {
    const py::scoped_critical_section alone(pauses);
    if (PySet_Discard(pauses.ptr(), pause.ptr()) == 1 && pauses.empty()) PyGC_Enable();
  });
}

}  // namespace fastchunk::binding
