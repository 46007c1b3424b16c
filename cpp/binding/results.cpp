// New arrays and bytes for results.
#include <numeric>

#include "base/spare_memory.hpp"
#include "binding/views.hpp"

namespace fastchunk::binding {
namespace {

// A result of at least this size reuses the memory of a recently freed one, if there is any.
constexpr size_t kLargeResult = 4 * kMiB;
// From this size on, the C library always maps new memory from the system. Below it, the library
// reuses freed memory by itself.
constexpr size_t kAlwaysMapped = 32 * kMiB;

// NumPy's PyDataMem_Handler, version 1. An array keeps the handler that allocated it.
struct Handler {
  char name[127] = "fastchunk";
  uint8_t version = 1;
  void* context = nullptr;
  void* (*allocate)(void*, size_t) = [](void*, size_t size) { return spare_memory::take(size); };
  void* (*allocate_zeroed)(void*, size_t, size_t) = [](void*, size_t count, size_t size) {
    void* memory = spare_memory::take(saturating_product(count, size));
    return memory != nullptr ? std::memset(memory, 0, count * size) : nullptr;
  };
  void* (*resize)(void*, void*, size_t) = [](void*, void* old, size_t size) {
    void* memory = spare_memory::take(size);
    if (memory != nullptr && old != nullptr) {
      std::memcpy(memory, old, std::min(size, spare_memory::capacity_of(old)));
      spare_memory::give_back(old);
    }
    return memory;
  };
  void (*free)(void*, void*, size_t) = [](void*, void* old, size_t) {
    spare_memory::give_back(old);
  };
};

// Installs a NumPy memory handler for the current Python context only, and restores the previous
// handler on destruction.
class Handling {
 public:
  using SetHandler = PyObject* (*)(PyObject*);

  Handling(SetHandler set, py::handle handler) : set_(set), usual_(set(handler.ptr())) {
    if (usual_ == nullptr) throw py::error_already_set();
  }
  Handling(const Handling&) = delete;
  Handling& operator=(const Handling&) = delete;
  ~Handling() {
    Py_XDECREF(set_(usual_));
    Py_DECREF(usual_);
  }

 private:
  SetHandler set_;
  PyObject* usual_;
};

// These are set when the module is imported.
Handling::SetHandler set_handler = nullptr;
py::handle our_handler;
py::handle numpy_empty;

}  // namespace

py::array new_result(std::span<const int64_t> shape, const py::dtype& dtype, py::handle order,
                     bool& is_zeroed) {
  const size_t size =
      std::accumulate(shape.begin(), shape.end(), size_t(dtype.itemsize()), saturating_product);
  const bool is_left_to_numpy = size < kLargeResult || size > SIZE_MAX / 4 ||
                                holds_objects(dtype) ||
                                (size < kAlwaysMapped && spare_memory::limit() == 0);
  std::optional<Handling> handling;
  if (!is_left_to_numpy) handling.emplace(set_handler, our_handler);
  py::array array = numpy_empty(tuple_of(shape), dtype, order);
  is_zeroed = handling && spare_memory::came_zeroed(array.data());
  return array;
}

void define_results(py::module_& module) {
  // The index of PyDataMem_SetHandler in NumPy's C API table, whose entries never move.
  constexpr size_t kSetHandlerSlot = 304;
  static Handler handler;
  const py::module_ numpy = py::detail::import_numpy_core_submodule("multiarray");
  auto* const* functions = numpy.attr("_ARRAY_API").cast<py::capsule>().get_pointer<void*>();
  set_handler = reinterpret_cast<Handling::SetHandler>(functions[kSetHandlerSlot]);
  our_handler = py::capsule(&handler, "mem_handler").release();
  numpy_empty = py::object(numpy.attr("empty")).release();

  module.attr("LARGE_RESULT") = kLargeResult;
  module.def("new_result", [](const std::vector<int64_t>& shape, const py::dtype& dtype) {
    bool is_zeroed = false;
    return new_result(shape, dtype, py::str("C"), is_zeroed);
  });
  module.def("blank_bytes", [](py::ssize_t size) {
    const py::bytes bytes(nullptr, size);
    const auto* data = reinterpret_cast<const uint8_t*>(PyBytes_AsString(bytes.ptr()));
    return py::make_tuple(bytes, py::array_t<uint8_t>(size, data, bytes));
  });
}

}  // namespace fastchunk::binding
