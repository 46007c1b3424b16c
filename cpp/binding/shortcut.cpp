// Does a whole small read in one call: it parses the key, makes the result, and runs the job.
// Python would take ten times as long to put the same job together.
#include <numeric>

#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "read/cached_chunks.hpp"
#include "read/read_ahead.hpp"

namespace fastchunk::binding {
namespace {

// Results of this size or more are left to Python, which allocates them from spare memory.
constexpr size_t kLargestResult = 4 * kMiB;

// Reads one version of a dataset that is stored in a single file. It holds no file descriptor of
// its own between reads.
class Shortcut {
 public:
  struct OpenFile {
    int descriptor;
    Stamp stamp;
  };

  // Describes a dataset that is one part of a virtual dataset. Keys then index the virtual dataset.
  struct VirtualPart {
    std::string path;
    Version version;
    std::vector<int64_t> virtual_shape;
    // For each axis: the mapping's start and stop in the virtual dataset, and the shift that turns
    // an index of the virtual dataset into an index of the part.
    std::vector<std::array<int64_t, 3>> mapping;
  };

  Shortcut(const Encoding& encoding, std::vector<int64_t> shape, py::dtype dtype,
           int64_t generation, std::optional<OpenFile> file, KeptIndex* index)
      : encoding_(encoding),
        shape_(std::move(shape)),
        dtype_(std::move(dtype)),
        generation_(generation),
        file_(file),
        index_(file ? index : nullptr) {
    if (shape_.size() != encoding.grid.rank() ||
        size_t(dtype_.itemsize()) != encoding.element_size) {
      throw py::value_error("the encoding is another array's");
    }
  }

  void set_part(VirtualPart part, KeptIndex* index) {
    if (part.mapping.size() != shape_.size() || part.virtual_shape.size() != shape_.size()) {
      throw py::value_error("the mapping has another number of axes");
    }
    part_ = std::move(part);
    index_ = index;
  }

  // Returns the selected values, or None if the read is not small, fails, or needs information that
  // this object lacks. Python then does the read, and reports any failure, because it knows the
  // names of the chunks.
  py::object read(py::handle key, Cache* cache, py::handle threads) const {
    if (!is_basic_key(key)) return py::none();
    HeldSelection selection = selection_of(key, part_ ? part_->virtual_shape : shape_);
    const std::vector<int64_t> shape = selection.shape();
    const size_t size =
        std::accumulate(shape.begin(), shape.end(), encoding_.element_size, saturating_product);
    if (size == 0 || size >= kLargestResult) return py::none();
    if (part_ && !move_into(*part_, selection)) return py::none();
    const Runtime runtime = runtime_of(threads);
    const auto targets = targets_of(encoding_.grid, selection);
    const auto is_held = [&](size_t nth) { return cache->holds(key_of(targets->chunks()[nth])); };
    const auto is_all_held = [&] {
      size_t held = 0;
      while (cache != nullptr && held < targets->chunks().size() && is_held(held)) ++held;
      return held == targets->chunks().size();
    };
    if (index_ == nullptr && !is_all_held()) return py::none();
    if (cache != nullptr) {
      if (const auto ahead = plan_read_ahead(*cache, encoding_, selection, shape_, runtime)) {
        run_job(*targets_of(encoding_.grid, *ahead), cache, runtime, &Shortcut::from_file);
      }
      if (!is_of_use(*cache, encoding_, *targets)) cache = nullptr;
    }
    return run_job(*targets, cache, runtime,
                   is_all_held() ? &Shortcut::from_cache : &Shortcut::from_file);
  }

 private:
  static bool move_into(const VirtualPart& part, Selection& selection) {
    for (size_t axis = 0; axis < part.mapping.size(); ++axis) {
      Picks& picks = selection.axes[axis].picks;
      const auto [start, stop, shift] = part.mapping[axis];
      if (picks.indices[0] < start || picks.indices[picks.count - 1] >= stop) return false;
      picks.indices.start += shift;
    }
    return true;
  }

  py::object run_job(const Targets& targets, Cache* cache, const Runtime& runtime,
                     bool (Shortcut::*run_from)(const Job&) const) const {
    const py::array out(dtype_, targets.shape());
    Job job{.encoding = encoding_,
            .targets = targets,
            .out = view_of(out, targets),
            .cache = cache,
            .runtime = runtime};
    job.table.generation = generation_;
    bool is_done = false;
    try {
      without_gil(job.runtime, [&] { is_done = (this->*run_from)(job); });
    } catch (const Failure&) {
      return py::none();
    }
    return is_done ? py::object(out) : py::none();
  }

  bool from_cache(const Job& job) const {
    if (part_) return from_file(job);  // A part's cached chunks are checked against its open file.
    if (file_ && stamp_of(file_->descriptor) != file_->stamp) return false;
    const std::vector<Blob> blobs(job.rows(), {Blob::Kind::unfetched});
    Job cached = job;
    cached.table.blobs = blobs;
    return run(cached).empty();
  }

  bool from_file(const Job& job) const {
    if (part_) {
      const char* path = part_->path.c_str();
      return version_at(path) == part_->version &&
             from_blob(job, {.kind = Blob::Kind::path, .path = path}) &&
             version_at(path) == part_->version;
    }
    if (!file_ || index_ == nullptr) return false;
    // Comparing stamps also detects a descriptor that was closed and then reused for another file.
    const File file(file_->descriptor);
    return file.stamp() == file_->stamp &&
           from_blob(job, {.kind = Blob::Kind::file, .file = &file}) && !file.has_changed();
  }

  bool from_blob(Job job, const Blob& blob) const {
    const std::shared_ptr<FileIndex> index = index_->get();
    if (!index) return false;
    const std::vector<Extent> extents = index->find(job.targets);
    job.table.blobs = {&blob, 1};
    job.table.extents = extents;
    return run(job).empty();
  }

  const Encoding& encoding_;
  std::vector<int64_t> shape_;
  py::dtype dtype_;
  int64_t generation_;
  std::optional<OpenFile> file_;  // A Python file object may have no descriptor.
  KeptIndex* index_;              // If null, only cached chunks can be read.
  std::optional<VirtualPart> part_;
};

}  // namespace

void define_shortcut(py::module_& module) {
  const auto make = [](const Encoding& encoding, const std::vector<int64_t>& shape,
                       const py::dtype& dtype, int64_t generation, int descriptor, KeptIndex* index,
                       const std::optional<Stamp>& stamp) {
    const auto file = stamp ? std::optional(Shortcut::OpenFile{descriptor, *stamp}) : std::nullopt;
    return Shortcut(encoding, shape, dtype, generation, file, index);
  };
  const auto set_part = [](Shortcut& self, KeptIndex& index, const std::string& path,
                           const Version& version, const std::vector<int64_t>& virtual_shape,
                           const std::vector<std::array<int64_t, 3>>& mapping) {
    self.set_part({path, version, virtual_shape, mapping}, &index);
  };
  py::class_<Shortcut>(module, "Shortcut")
      .def(py::init(make), py::keep_alive<1, 2>(), py::keep_alive<1, 7>())
      .def("set_part", set_part, py::keep_alive<1, 2>())
      .def("read", &Shortcut::read);
  module.def("stamp_of", [](int descriptor) {
    if (const auto stamp = stamp_of(descriptor)) return py::tuple(py::cast(*stamp));
    PyErr_SetFromErrno(PyExc_OSError);
    throw py::error_already_set();
  });
}

}  // namespace fastchunk::binding
