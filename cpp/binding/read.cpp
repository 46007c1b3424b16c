// The calls that decode, and what they can be given to read from.
#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "read/cached_chunks.hpp"

namespace fastchunk::binding {
namespace {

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
  if (!out.writeable()) throw py::value_error("out is read-only");
  Job job{.encoding = encoding,
          .targets = targets,
          .table = chunks.table,
          .out = view_of(out, targets),
          .out_is_dense_heap = is_dense_heap(out),
          .runtime = runtime_of(field<"threads">(destination))};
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

}  // namespace

void define_read(py::module_& module) {
  py::class_<File>(module, "File")
      .def(py::init<int>())
      .def_property_readonly("descriptor", &File::descriptor);
  py::class_<Folder>(module, "Folder").def(py::init<std::string, char>());
  py::class_<Cache>(module, "Cache")
      .def(py::init<size_t, size_t, bool>(), py::arg("budget"), py::arg("slot_size") = 0,
           py::arg("is_default") = false)
      .def("admit", [](Cache& self, const Encoding& encoding,
                       const HeldTargets& held) { return admit(self, encoding, *held.targets); })
      .def_property_readonly("is_default", &Cache::is_default)
      .def("clear", &Cache::clear)
      .def_property_readonly("bytes", [](Cache& self) { return self.counts().bytes; })
      .def_property_readonly("fills", [](Cache& self) { return self.counts().fills; });
  module.def("read", read);
}

}  // namespace fastchunk::binding
