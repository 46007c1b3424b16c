// Binds the read functions, and the files, folders and caches that they read from.
#include <deque>

#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "io/program_locks.hpp"
#include "read/cached_chunks.hpp"
#include "read/read_ahead.hpp"

namespace fastchunk::binding {
namespace {

void run_end_to_end_without_gil(Job& job) {
  if (std::ranges::count(job.table.blobs, Blob::Kind::absent, &Blob::kind) != 0) {
    throw py::value_error("a chunk of None needs chunk_shape, to say how large it is");
  }
  if (job.table.blobs.empty() && job.out_size() != 0) throw py::value_error("there are no chunks");
  if (job.out_size() != 0) return without_gil(job.runtime, [&] { run_end_to_end(job); });
  // The result is empty, so check that every chunk is empty too. This job expects each chunk to
  // hold one element of zero bytes, and so fails on any chunk that holds data.
  const Encoding nothing{.grid{}, .element_size = 0, .chain = job.encoding.chain};
  const Selection all;
  const auto targets = targets_of(nothing.grid, all);
  Job empty{.encoding = nothing, .targets = *targets, .table = job.table, .runtime = job.runtime};
  empty.out = {job.out.data, 0, {}};
  without_gil(empty.runtime, [&] { run_end_to_end(empty); });
}

// A job, which keeps alive the Python objects whose memory it uses.
class HeldJob {
 public:
  HeldJob(const Encoding& encoding, const Targets& targets, py::handle described,
          py::handle destination)
      : out_(field<"out">(destination)),
        cache_(field<"cache">(destination)),
        chunks_(described, targets, out_),
        job_{.encoding = encoding,
             .targets = targets,
             .table = chunks_.table,
             .conversion = conversion_between(encoding.element_size, out_.itemsize(),
                                              field<"conversion">(destination)),
             .out = view_of(out_, targets),
             .out_is_dense_heap = is_dense_heap(out_),
             .out_is_zeroed = field<"is_zeroed">(destination).cast<bool>(),
             .cache = cache_.is_none() ? nullptr : cache_.cast<Cache*>(),
             .runtime = runtime_of(field<"threads">(destination))} {
    if (targets.grid() != encoding.grid) throw py::value_error("the targets are of another grid");
    if (!out_.writeable()) throw py::value_error("out is read-only");
  }

  Job& job() { return job_; }

 private:
  py::array out_;
  py::object cache_;
  HeldTable chunks_;
  Job job_;
};

// Each item holds the arguments of one `read`.
void read_together(const py::tuple& reads) {
  std::deque<HeldJob> held;
  std::vector<Job> jobs;
  for (const py::handle item : reads) {
    const auto read = item.cast<py::tuple>();
    jobs.push_back(held.emplace_back(read[0].cast<const Encoding&>(),
                                     *read[1].cast<const HeldTargets&>().targets, read[2], read[3])
                       .job());
  }
  if (jobs.empty()) return;
  Runtime runtime = jobs[0].runtime;
  without_gil(runtime, [&] { run_together(jobs, runtime); });
}

std::optional<HeldSelection> read_ahead(Cache& cache, const Encoding& encoding,
                                        const HeldSelection& selection,
                                        const std::vector<int64_t>& shape, py::handle threads) {
  if (selection.axes.size() != encoding.grid.rank() || shape.size() != encoding.grid.rank()) {
    throw py::value_error("the encoding has another number of axes");
  }
  auto ahead = plan_read_ahead(cache, encoding, selection, shape, runtime_of(threads));
  return ahead ? std::optional(HeldSelection(*std::move(ahead))) : std::nullopt;
}

py::object read(const Encoding& encoding, const HeldTargets& targets, py::handle described,
                py::handle destination, py::handle meanwhile) {
  HeldJob held(encoding, *targets.targets, described, destination);
  Job& job = held.job();
  if (field<"end_to_end">(described).cast<bool>()) {
    run_end_to_end_without_gil(job);
    return py::none();
  }
  std::vector<int64_t> unavailable;
  without_gil(job.runtime, [&] { unavailable = run(job); }, meanwhile);
  if (unavailable.empty()) return py::none();
  return py::array_t<int64_t>(std::ssize(unavailable), unavailable.data());
}

std::unique_ptr<File> borrow(int descriptor) {
  return with_os_errors([&] { return std::make_unique<File>(descriptor); });
}

std::unique_ptr<File> open_keeping_locks(const std::string& path) {
  return with_os_errors([&] {
    auto file = std::make_unique<File>(path.c_str(), File::Closing::keeps_locks);
    if (!file->exists()) file->report_absence();
    return file;
  });
}

}  // namespace

void define_read(py::module_& module) {
  py::class_<File>(module, "File")
      .def(py::init(&borrow))
      .def(py::init(&open_keeping_locks))
      .def_property_readonly(
          "may_be_locked_by_program",
          [](const File& self) { return program_locks::may_be_held_on(self.descriptor()); })
      .def_property_readonly("descriptor", &File::descriptor);
  py::class_<Folder>(module, "Folder").def(py::init<std::string, char>());
  py::class_<Cache>(module, "Cache")
      .def(py::init<size_t, size_t, bool>(), py::arg("budget"), py::arg("slot_size") = 0,
           py::arg("is_default") = false)
      .def("is_of_use",
           [](Cache& self, const Encoding& encoding, const HeldTargets& held) {
             return is_of_use(self, encoding, *held.targets);
           })
      .def("plan_read_ahead", read_ahead)
      .def_property_readonly("budget", &Cache::budget)
      .def_property_readonly("is_default", &Cache::is_default)
      .def("clear", &Cache::clear)
      .def_property_readonly("bytes", [](Cache& self) { return self.counts().bytes; })
      .def_property_readonly("fills", [](Cache& self) { return self.counts().fills; });
  module.def("read", read);
  module.def("read_together", read_together);
  module.def("version_at", [](const std::string& path) { return version_at(path.c_str()); });
}

}  // namespace fastchunk::binding
