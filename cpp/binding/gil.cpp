#include "binding/gil.hpp"

#include <thread>
#include <utility>

#include "base/system.hpp"

namespace fastchunk::binding {
namespace {

// Reacquires the GIL. If a daemon thread tries this during shutdown, Python ends the thread by
// unwinding its stack, which would release our Python objects without the GIL. To prevent that,
// such a thread sleeps here until the process exits.
void take_gil(PyThreadState* state) {
  struct Trap {
    bool armed = true;
    ~Trap() {
      while (armed) std::this_thread::sleep_for(std::chrono::hours(1));  // NOLINT(*-infinite-loop)
    }
  } trap;
  PyEval_RestoreThread(state);
  trap.armed = false;
}

struct Interrupted : std::exception {};

}  // namespace

void without_gil(Runtime& runtime, const std::function<void()>& work, pybind11::handle meanwhile) {
  // Calls `meanwhile` unless it is None or has already been called. Returns false if it raises.
  const auto call_meanwhile = [&meanwhile] {
    if (meanwhile.is_none()) return true;
    PyObject* result = PyObject_CallNoArgs(std::exchange(meanwhile, Py_None).ptr());
    Py_XDECREF(result);
    return result != nullptr;
  };
  runtime.polls_at_once = !meanwhile.is_none();
  PyThreadState* state = PyEval_SaveThread();
  runtime.poll = [&state, &call_meanwhile] {
    take_gil(state);
    const unsigned forks = system::forks();
    bool interrupted = PyErr_CheckSignals() != 0 || !call_meanwhile();
    if (!interrupted && forks != system::forks()) {
      PyErr_SetString(PyExc_RuntimeError, "a forked child cannot finish its parent's call");
      interrupted = true;
    }
    state = PyEval_SaveThread();
    if (interrupted) throw Interrupted();
  };
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  take_gil(state);
  if (PyErr_Occurred() != nullptr) throw pybind11::error_already_set();
  if (error) std::rethrow_exception(error);
  if (!call_meanwhile()) throw pybind11::error_already_set();
}

}  // namespace fastchunk::binding
