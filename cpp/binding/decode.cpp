#include "binding/decode.hpp"

#include <algorithm>
#include <charconv>

#include "binding/gil.hpp"

namespace fastchunk::binding {
namespace {

constexpr unsigned kMostThreads = 1024;

void check_destination(const py::array& out) {
  constexpr uint64_t kHoldsReferences = 0x01;  // NumPy's NPY_ITEM_REFCOUNT
  if ((out.dtype().flags() & kHoldsReferences) != 0) {
    throw py::type_error("out must have a dtype of fixed size, without Python objects");
  }
  if (!out.writeable()) throw py::value_error("out is read-only");
}

void check_chunks(const Job& job) {
  size_t cells = 1;
  for (const Axis& axis : job.axes) cells *= axis.chunks();
  if (job.end_to_end) {
    if (std::ranges::count(job.blobs, Blob::Kind::absent, &Blob::kind) != 0) {
      throw py::value_error("a chunk of None needs chunk_shape, to say how large it is");
    }
    if (job.blobs.empty() && job.out_size() != 0) throw py::value_error("there are no chunks");
  } else if (!job.extents && job.blobs.size() != cells) {
    throw py::value_error(concatenate("got ", job.blobs.size(), " chunks, expected ", cells));
  }
  for (const Extent& extent : job.extents.value_or(std::span<const Extent>{})) {
    if (static_cast<size_t>(extent.cell) >= cells ||
        static_cast<size_t>(extent.blob) + 1 > job.blobs.size()) {
      throw py::index_error("an extent names no cell, or no blob");
    }
  }
}

// See _Plan in _core.pyi. The job keeps views of the plan's items.
void apply_plan(const py::tuple& plan, Job& job) {
  job.end_to_end = plan[1].cast<bool>();
  const auto fill = plan[2].cast<std::string_view>();
  job.fill = {reinterpret_cast<const uint8_t*>(fill.data()), fill.size()};
  if (!plan[3].is_none()) job.byte_order = span_of<const int64_t>(plan[3]);
  if (!plan[4].is_none()) job.extents = span_of<const Extent>(plan[4]);
  if (!plan[5].is_none()) job.missing = span_of<uint8_t>(plan[5]);
  job.out_is_zeroed = plan[6].cast<bool>();
}

}  // namespace

Codecs::Codecs(const Described& described) {
  if (described.size() > kLongestChain) {
    throw py::value_error(concatenate("a chain may have at most ", kLongestChain, " codecs"));
  }
  for (const auto& [name, element_size, block_elements, checksum_first] : described) {
    steps_.push_back({format_named(name), {element_size, block_elements, checksum_first}});
  }
}

std::vector<Step> Codecs::steps_for(size_t element_size) const {
  std::vector<Step> steps = steps_;
  for (Step& step : steps) {
    if (step.options.element_size == 0)
      step.options.element_size = std::max<size_t>(element_size, 1);
  }
  return steps;
}

unsigned thread_limit(py::handle threads) {
  int64_t limit = 0;
  if (threads.is_none()) {
    const char* text = std::getenv("FASTCHUNK_NUM_THREADS");
    if (text == nullptr || *text == '\0') return 0;
    if (*std::from_chars(text, text + std::strlen(text), limit).ptr != '\0' || limit < 1) {
      throw py::value_error(
          concatenate("FASTCHUNK_NUM_THREADS is '", text, "'; expected a positive integer"));
    }
  } else {
    limit = PyNumber_AsSsize_t(threads.ptr(), nullptr);
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (limit < 1) throw py::value_error("threads must be at least 1");
  }
  return std::min<int64_t>(limit, kMostThreads);
}

void decode(const py::list& chunks, const py::array& out, const Codecs& codecs,
            py::handle chunk_shape, py::handle threads, py::handle plan) {
  check_destination(out);
  const Blobs blobs(chunks, out);
  const std::vector<Step> steps = codecs.steps_for(out.itemsize());
  Job job;
  job.blobs = blobs.all();
  job.chain = steps;
  job.end_to_end = chunk_shape.is_none();
  job.out = static_cast<uint8_t*>(const_cast<void*>(out.data()));
  job.out_is_dense_heap = is_dense_heap(out);
  job.element_size = out.itemsize();
  job.kernels = &selected_kernels();
  job.threads = thread_limit(threads);
  py::handle picks = plan;
  if (!plan.is_none()) {
    const auto items = plan.cast<py::tuple>();
    picks = PyTuple_GetItem(items.ptr(), 0);
    apply_plan(items, job);
  }
  job.axes = axes_of(out, chunk_shape, picks);
  check_chunks(job);

  if (job.out_size() == 0) {
    if (!job.end_to_end) return;
    job.axes.clear();  // one element of no bytes, so that any chunk that is not empty is refused
    job.element_size = 0;
  }
  run_without_gil(job);
}

}  // namespace fastchunk::binding
