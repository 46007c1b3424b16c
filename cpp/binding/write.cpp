// Binds one write, whose blobs go to files or come back as bytes, and the locks on blobs.
#include <atomic>
#include <map>
#include <numeric>

#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "write/job.hpp"

namespace fastchunk::binding {
namespace {

class MemorySink final : public Sink {
 public:
  struct Slot {
    std::optional<Bytes> old{};
    uint32_t skipped = 0;
    std::unique_ptr<uint8_t[]> bytes{};
    size_t size = 0;
  };

  OldBlob open(size_t blob) override {
    return {nullptr, slots.at(blob).old, slots.at(blob).skipped};
  }

  void store(size_t blob, std::span<const Segment> segments) override {
    if (segments.empty()) return;
    Slot& slot = slots.at(blob);
    for (const Segment& segment : segments) slot.size += segment.size();
    slot.bytes = std::make_unique_for_overwrite<uint8_t[]>(slot.size);
    uint8_t* to = slot.bytes.get();
    for (const Segment& segment : segments) to = std::ranges::copy(segment.memory, to).out;
  }

  std::map<size_t, Slot> slots;
};

WriteJob job_of(const Encoding& encoding, const Targets& targets, py::handle origin) {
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

class Writing {
 public:
  Writing(const py::object& encoding, const py::object& targets, const py::object& origin)
      : owners_(py::make_tuple(encoding, targets, origin)),
        job_(job_of(encoding.cast<const Encoding&>(), *targets.cast<HeldTargets&>().targets,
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
    run(all, sink, py::none());
  }

  py::list to_memory(const py::list& olds, py::handle meanwhile) const {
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
        slot.skipped = field<"skipped">(old).cast<uint32_t>();
      }
    }
    run(blobs, sink, meanwhile);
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

  void run(std::span<const size_t> blobs, Sink& sink, py::handle meanwhile) const {
    Runtime runtime = job_.runtime;
    without_gil(
        runtime,
        [&] {
          runtime.poll = [this, run_signal_handlers = runtime.poll] {
            run_signal_handlers();
            if (is_cancelled_) refused_by_system(ECANCELED);
          };
          plan_.run(blobs, sink, runtime);
        },
        meanwhile);
  }

  py::object owners_;
  WriteJob job_;
  WritePlan plan_;
  std::atomic<bool> is_cancelled_ = false;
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

void define_write(py::module_& module) {
  py::class_<Writing>(module, "Writing")
      .def(py::init<py::object, py::object, py::object>())
      .def_property_readonly("needs_old", &Writing::needs_old)
      .def("to_files", &Writing::to_files)
      .def("to_memory", &Writing::to_memory, py::arg(), py::arg() = py::none())
      .def("cancel", &Writing::cancel);
  module.def("try_lock_blob", &try_lock_blob);
  module.def("unlock_blob", &unlock_blob_of_store);
  module.def("real_paths", &real_paths);
}

}  // namespace fastchunk::binding
