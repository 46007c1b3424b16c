// Binds the decoding of small chunks, for which the cost of the call matters as much as decoding.
#include "read/small.hpp"

#include "binding/gil.hpp"
#include "binding/views.hpp"

namespace fastchunk::binding {
namespace {

bool is_plain_buffer(PyObject* chunk) {
  return PyObject_CheckBuffer(chunk) != 0 && PyUnicode_Check(chunk) == 0;
}

bool decode(const std::vector<Step>& chain, std::span<const Bytes> chunks, std::span<uint8_t> out,
            py::handle threads) {
  Runtime runtime = runtime_of(threads);
  bool is_done = false;
  without_gil(runtime, [&] { is_done = decode_small(chain, chunks, out, *runtime.kernels); });
  return is_done;
}

bool into_array(const HeldChain& held, py::handle chunks, py::handle given, py::handle threads) {
  const bool is_sequence = PyList_CheckExact(chunks.ptr()) || PyTuple_CheckExact(chunks.ptr());
  if (!is_sequence || !py::isinstance<py::array>(given)) return false;
  auto out = py::reinterpret_borrow<py::array>(given);
  const auto size = static_cast<size_t>(out.nbytes());
  const bool is_plain = (out.flags() & py::array::c_style) != 0 && out.writeable() && size != 0;
  const std::vector<Step> chain = held.steps_for(out.itemsize());
  if (!is_plain || holds_objects(out.dtype()) || !is_small(chain, py::len(chunks), size))
    return false;

  auto* start = static_cast<uint8_t*>(out.mutable_data());
  const py::tuple snapshot(py::reinterpret_borrow<py::object>(chunks));
  std::vector<Buffer> buffers;
  std::vector<Bytes> stored;
  buffers.reserve(snapshot.size());
  stored.reserve(snapshot.size());
  for (const py::handle chunk : snapshot) {
    if (!is_plain_buffer(chunk.ptr())) return false;
    const Bytes bytes = stored.emplace_back(buffers.emplace_back(chunk).bytes());
    const std::less<const uint8_t*> is_before;
    if (is_before(bytes.data(), start + size) && is_before(start, bytes.data() + bytes.size())) {
      return false;
    }
  }
  return decode(chain, stored, {start, size}, threads);
}

py::object to_bytes(const HeldChain& held, py::handle chunk) {
  if (!is_plain_buffer(chunk.ptr())) return py::none();
  const Buffer buffer(chunk);
  const Bytes stored = buffer.bytes();
  const std::vector<Step> chain = held.steps_for(1);
  const size_t size = stated_size(chain, Input(stored)).value_or(0);
  if (size == 0 || !is_small(chain, 1, size)) return py::none();
  const py::bytes bytes(nullptr, size);
  auto* start = reinterpret_cast<uint8_t*>(PyBytes_AsString(bytes.ptr()));
  return decode(chain, {&stored, 1}, {start, size}, py::none()) ? py::object(bytes) : py::none();
}

// Returns `call()`, or `otherwise` for an invalid argument, which a job will then report.
template <class Result, class Call>
Result unless_invalid(Result otherwise, const Call& call) {
  try {
    return call();
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): see above
  }
  return otherwise;
}

}  // namespace

void define_small(py::module_& module) {
  module.def("decode_small", [](const HeldChain& chain, py::handle chunks, py::handle out,
                                py::handle threads) {
    return unless_invalid(false, [&] { return into_array(chain, chunks, out, threads); });
  });
  module.def("decode_small_to_bytes", [](const HeldChain& chain, py::handle chunk) {
    return unless_invalid(py::object(py::none()), [&] { return to_bytes(chain, chunk); });
  });
}

}  // namespace fastchunk::binding
