// Binds one write, whose blobs go to files or come back as bytes, and the locks on blobs.
#include <atomic>
#include <numeric>

#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "write/job.hpp"

namespace fastchunk::binding {
namespace {

class Writing {
 public:
  Writing(const py::object& encoding, const py::object& targets, const py::object& origin)
      : owners_(py::make_tuple(encoding, targets, origin)),
        job_(write_job_of(encoding.cast<const Encoding&>(), *targets.cast<HeldTargets&>().targets,
                          origin)),
        plan_(job_) {}

  std::vector<bool> needs_old() const {
    std::vector<bool> needs(plan_.blobs());
    for (size_t blob = 0; blob < needs.size(); ++blob) needs[blob] = plan_.needs_old(blob);
    return needs;
  }

  void to_files(py::handle described) const {
    const HeldTable held(described, job_.targets, py::array());
    const auto blobs = held.table.blobs;
    if (std::ranges::count(blobs, Blob::Kind::path, &Blob::kind) != std::ssize(blobs)) {
      throw py::type_error("expected paths");
    }
    std::vector<size_t> all(plan_.blobs());
    std::iota(all.begin(), all.end(), 0);
    FileSink sink(held.table, job_.targets);
    run(all, sink);
  }

  py::list to_memory(const py::list& olds) const {
    std::vector<size_t> blobs;
    std::vector<Buffer> buffers;
    MemorySink sink;
    for (const py::handle old : olds) {
      blobs.push_back(field<"blob">(old).cast<size_t>());
      if (blobs.back() >= plan_.blobs() || sink.slots.contains(blobs.back())) {
        throw py::index_error("no such blob, or the same twice");
      }
      MemorySink::Slot& slot = sink.slots[blobs.back()];
      if (const py::object stored = field<"stored">(old); !stored.is_none()) {
        slot.old = buffers.emplace_back(stored).bytes();
      }
    }
    run(blobs, sink);
    py::list results;
    for (const size_t blob : blobs) results.append(array_of(sink.slots[blob]));
    return results;
  }

  void cancel() { is_cancelled_ = true; }

 private:
  static py::object array_of(MemorySink::Slot& slot) {
    if (!slot.bytes) return py::none();
    const py::capsule owner(slot.bytes.get(),
                            [](void* bytes) { delete[] static_cast<uint8_t*>(bytes); });
    return py::array_t<uint8_t>(static_cast<py::ssize_t>(slot.size), slot.bytes.release(), owner);
  }

  void run(std::span<const size_t> blobs, Sink& sink) const {
    Runtime runtime = job_.runtime;
    without_gil(runtime, [&] {
      runtime.poll = [this, run_signal_handlers = runtime.poll] {
        run_signal_handlers();
        if (is_cancelled_) refused_by_system(ECANCELED);
      };
      plan_.run(blobs, sink, runtime);
    });
  }

  py::object owners_;
  WriteJob job_;
  WritePlan plan_;
  std::atomic<bool> is_cancelled_ = false;
};

// Raises OSError rather than Failure, because the caller names the blob.
void on_file(const std::function<void()>& work) {
  Runtime runtime;
  with_os_errors([&] { without_gil(runtime, work); });
}

// A blob's lock, for a writer that reads and stores the blob from Python.
class HeldLock {
 public:
  HeldLock(std::string name, bool is_path) : name_(std::move(name)), is_path_(is_path) {}

  bool try_lock() {
    auto lock = std::make_unique<BlobLock>(name_, is_path_);
    on_file([&] {
      if (!lock->try_lock()) return;
      if (is_path_) seen_.emplace(name_.c_str());
      // The open file would keep zarr from replacing it.
      if (seen_ && !calls::kAlwaysReplacesOpenFiles) seen_->let_go();
      lock_ = std::move(lock);
    });
    return lock_ != nullptr;
  }

  void unlock() {
    seen_.reset();
    lock_.reset();
  }

  bool is_unchanged() const {
    bool is_same = true;
    if (seen_)
      on_file(
          [&] { is_same = has_same_contents(File(name_.c_str()).version(), seen_->version()); });
    return is_same;
  }

  bool replace_file(py::handle contents, bool only_if_unchanged) const {
    if (!lock_ || !seen_) throw py::value_error("no file is locked");
    const auto buffer = contents.is_none() ? std::nullopt : std::make_optional<Buffer>(contents);
    const Segment segment{buffer ? buffer->bytes() : Bytes()};
    const Precondition only{only_if_unchanged ? std::optional(seen_->version()) : std::nullopt,
                            !lock_->excludes_all_writers()};
    bool is_stored = false;
    on_file(
        [&] { is_stored = fastchunk::replace_file(name_, {&segment, buffer ? 1U : 0U}, only); });
    return is_stored;
  }

 private:
  std::string name_;
  bool is_path_;
  std::unique_ptr<BlobLock> lock_;
  std::optional<File> seen_;  // what was at the path when it was locked
};

py::list real_paths(std::vector<std::string> paths) {
  Runtime runtime;
  without_gil(runtime, [&] {
    RealPaths real;
    for (std::string& path : paths) path = real.of(path);
  });
  py::list results;
  for (const std::string& path : paths) results.append(py::bytes(path));
  return results;
}

}  // namespace

WriteJob write_job_of(const Encoding& encoding, const Targets& targets, py::handle origin) {
  const auto values = field<"values">(origin).cast<py::array>();
  auto shape = field<"shape">(origin).cast<std::vector<int64_t>>();
  if (targets.grid() != encoding.grid || shape.size() != encoding.grid.rank() ||
      !encoding.filters.empty() || encoding.shards.size() > 1 || !can_encode(encoding.chain)) {
    throw py::value_error("these chunks cannot be written");
  }
  return {encoding,
          targets,
          std::move(shape),
          view_of(values, targets),
          conversion_between(values.itemsize(), encoding.element_size, field<"conversion">(origin)),
          static_cast<WriteJob::Empty>(field<"empty">(origin).cast<uint8_t>()),
          runtime_of(field<"threads">(origin))};
}

void define_write(py::module_& module) {
  py::class_<Writing>(module, "Writing")
      .def(py::init<py::object, py::object, py::object>())
      .def_property_readonly("needs_old", &Writing::needs_old)
      .def("to_files", &Writing::to_files)
      .def("to_memory", &Writing::to_memory)
      .def("cancel", &Writing::cancel);
  py::class_<HeldLock>(module, "BlobLock")
      .def(py::init<std::string, bool>())
      .def("try_lock", &HeldLock::try_lock)
      .def("unlock", &HeldLock::unlock)
      .def("is_unchanged", &HeldLock::is_unchanged)
      .def("replace_file", &HeldLock::replace_file);
  module.def("real_paths", &real_paths);
}

}  // namespace fastchunk::binding
