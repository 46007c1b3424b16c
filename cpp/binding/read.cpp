// The calls that decode, and what they can be given to read from.
#include <numeric>

#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "read/cache.hpp"

namespace fastchunk::binding {
namespace {

Job job_for(const Encoding& encoding, const Targets& targets, const ChunkTable& table,
            const py::array& out, py::handle threads) {
  if (!out.writeable()) throw py::value_error("out is read-only");
  return {.encoding = encoding,
          .targets = targets,
          .table = table,
          .out = view_of(out, targets),
          .out_is_dense_heap = is_dense_heap(out),
          .runtime = runtime_of(threads)};
}

void run_end_to_end_without_gil(Job& job) {
  if (std::ranges::count(job.table.blobs, Blob::Kind::absent, &Blob::kind) != 0) {
    throw py::value_error("a chunk of None needs chunk_shape, to say how large it is");
  }
  if (job.table.blobs.empty() && job.out_size() != 0) throw py::value_error("there are no chunks");
  if (job.out_size() != 0) return without_gil(job.runtime, [&] { run_end_to_end(job); });
  // One element of no bytes, so that any chunk that is not empty is refused.
  const Encoding nothing{.grid{}, .element_size = 0, .chain = job.encoding.chain};
  const Selection all;
  const auto targets = targets_of(nothing.grid, all);
  Job empty{.encoding = nothing, .targets = *targets, .table = job.table, .runtime = job.runtime};
  empty.out = {job.out.data, 0, {}};
  without_gil(empty.runtime, [&] { run_end_to_end(empty); });
}

py::object read(const Encoding& encoding, const HeldTargets& held, py::handle described,
                py::handle destination) {
  const Targets& targets = *held.targets;
  if (targets.grid() != encoding.grid) throw py::value_error("the targets are of another grid");
  const auto out = field<"out">(destination).cast<py::array>();
  const HeldTable chunks(described, targets, out);
  Job job = job_for(encoding, targets, chunks.table, out, field<"threads">(destination));
  job.conversion =
      conversion_between(encoding.element_size, out.itemsize(), field<"conversion">(destination));
  job.out_is_zeroed = field<"is_zeroed">(destination).cast<bool>();
  if (const py::object cache = field<"cache">(destination); !cache.is_none()) {
    job.cache = cache.cast<Cache*>();
  }
  if (field<"end_to_end">(described).cast<bool>()) {
    run_end_to_end_without_gil(job);
    return py::none();
  }
  std::vector<int64_t> not_at_hand;
  without_gil(job.runtime, [&] { not_at_hand = run(job); });
  if (not_at_hand.empty()) return py::none();
  return py::array_t<int64_t>(std::ssize(not_at_hand), not_at_hand.data());
}

// What `read` does for all of `out`, in one call: making its arguments in Python would take longer
// than a small chunk does.
void read_whole(const py::list& chunks, const py::array& out, const HeldChain& chain,
                py::handle chunk_shape, py::handle threads) {
  const auto rank = static_cast<size_t>(out.ndim());
  if (!chunk_shape.is_none() && py::len(chunk_shape) != rank) {
    throw py::value_error(
        concatenate("chunk_shape has ", py::len(chunk_shape), " axes, expected ", rank));
  }
  Encoding encoding{.grid{std::vector<int64_t>(rank), std::vector<size_t>(rank), {}},
                    .element_size = static_cast<size_t>(out.itemsize()),
                    .chain = chain.steps_for(out.itemsize())};
  Selection all{std::vector<Selection::Axis>(rank)};
  size_t cells = 1;
  for (py::ssize_t axis = 0; axis < out.ndim(); ++axis) {
    int64_t length = std::max<int64_t>(out.shape(axis), 1);
    if (!chunk_shape.is_none()) {
      length = PyNumber_AsSsize_t(PyTuple_GetItem(chunk_shape.ptr(), axis), nullptr);
      if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    }
    encoding.grid.chunk_shape[axis] = length;
    encoding.grid.order[axis] = axis;
    all.axes[axis].picks.count = out.shape(axis);
    cells *= divide_up(out.shape(axis), std::max<int64_t>(length, 1));
  }
  check_grid(encoding);
  const HeldTable held(chunks, out);
  if (!chunk_shape.is_none() && held.table.blobs.size() != cells) {
    throw py::value_error(
        concatenate("got ", held.table.blobs.size(), " chunks, expected ", cells));
  }
  const auto targets = targets_of(encoding.grid, all);
  Job job = job_for(encoding, *targets, held.table, out, threads);
  if (chunk_shape.is_none()) return run_end_to_end_without_gil(job);
  without_gil(job.runtime, [&] { run(job); });
}

}  // namespace

void define_read(py::module_& module) {
  py::class_<File>(module, "File")
      .def(py::init<int>())
      .def_property_readonly("descriptor", &File::descriptor);
  py::class_<Folder>(module, "Folder").def(py::init<std::string, char>());
  py::class_<Cache>(module, "Cache")
      .def(py::init<size_t, size_t>(), py::arg("budget"), py::arg("slot_size") = 0)
      .def("clear", &Cache::clear)
      .def_property_readonly("bytes", [](Cache& self) { return self.counts().bytes; })
      .def_property_readonly("fills", [](Cache& self) { return self.counts().fills; });
  module.def("read", read);
  module.def("read_whole", read_whole);
}

}  // namespace fastchunk::binding
