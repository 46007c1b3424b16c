// fastchunk._core: converts the arguments, releases the GIL, and makes one call into the engine.
#include <pybind11/stl.h>

#include <charconv>
#include <thread>

#include "base/system.hpp"
#include "binding/views.hpp"
#include "formats/upstream.hpp"

namespace fastchunk::binding {
namespace {

constexpr unsigned kMostThreads = 1024;

// Python ends a daemon thread that wants the GIL during shutdown by unwinding its stack. That
// would release our objects without the GIL, so such a thread sleeps here until the process ends.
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

void run_without_gil(Job& job) {
  PyThreadState* state = PyEval_SaveThread();
  job.poll = [&state] {
    take_gil(state);
    const bool interrupted = PyErr_CheckSignals() != 0;
    state = PyEval_SaveThread();
    if (interrupted) throw Interrupted();
  };
  std::exception_ptr error;
  try {
    run(job);
  } catch (...) {
    error = std::current_exception();
  }
  take_gil(state);
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  if (error) std::rethrow_exception(error);
}

// 0 stands for the usable CPUs, which are counted only if a job turns out to want them.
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

// A chain's steps, whose element size may be 0 for that of the array.
struct Codecs {
  std::vector<Step> steps;
  bool need_element_size = false;

  explicit Codecs(const std::vector<std::tuple<std::string, size_t, size_t, bool>>& described) {
    if (described.size() > kLongestChain) {
      throw py::value_error(concatenate("a chain may have at most ", kLongestChain, " codecs"));
    }
    for (const auto& [name, element_size, block_elements, checksum_first] : described) {
      steps.push_back({format_named(name), {element_size, block_elements, checksum_first}});
      need_element_size |= element_size == 0 && name.find("shuffle") != std::string::npos;
    }
  }
};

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
}

void decode(const py::list& chunks, const py::array& out, const Codecs& codecs,
            py::handle chunk_shape, py::handle threads, py::handle plan) {
  check_destination(out);
  const Blobs blobs(chunks, out);
  Job job;
  job.blobs = blobs.all();
  job.chain = codecs.steps;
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

  std::vector<Step> sized;
  if (codecs.need_element_size) {
    sized = codecs.steps;
    for (Step& step : sized) {
      size_t& size = step.options.element_size;
      if (size == 0) size = std::max<size_t>(job.element_size, 1);
    }
    job.chain = sized;
  }
  if (job.out_size() == 0) {
    if (!job.end_to_end) return;
    job.axes.clear();  // one element of no bytes, so that any chunk that is not empty is refused
    job.element_size = 0;
  }
  run_without_gil(job);
}

py::dict describe() {
  std::vector<std::string> isas;
  for (const Kernels* table : supported_kernels()) isas.emplace_back(table->name);
  const unsigned limit = thread_limit(py::none());
  return py::dict(py::arg("isa") = selected_kernels().name,
                  py::arg("isas") = py::tuple(py::cast(isas)),
                  py::arg("threads") = limit != 0 ? limit : system::usable_cpus(),
                  py::arg("zstd") = upstream::zstd_version(),
                  py::arg("libdeflate") = upstream::libdeflate_version(),
                  py::arg("blosclz") = upstream::blosclz_version());
}

// Python knows what to call the chunk, and makes the public exception out of this one.
void register_failure(py::module_& module) {
  static const py::handle type = py::exception<Failure>(module, "Failure").release();
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const Failure& failure) {
      const bool is_unsupported = failure.kind == Failure::Kind::unsupported;
      py::set_error(type, py::make_tuple(failure.chunk, failure.message, is_unsupported,
                                         failure.error_number));
    }
  });
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  tuning();  // initialised now, so that no fork can catch them half done
  supported_kernels();
  register_failure(module);

  py::class_<Codecs>(module, "Codecs")
      .def(py::init<const std::vector<std::tuple<std::string, size_t, size_t, bool>>&>());
  py::class_<Descriptor>(module, "Descriptor").def(py::init<int>());
  module.def("decode", decode);
  module.def("apply_shard_index", [](py::handle entries, py::handle extents) {
    const auto pairs = span_of<const uint64_t>(entries);
    const auto rows = span_of<Extent>(extents);
    if (pairs.size() != 2 * rows.size()) throw py::value_error("expected an entry for each extent");
    apply_shard_index(pairs, rows);
  });
  module.def("blank_bytes", [](py::ssize_t size) {
    const py::bytes bytes(nullptr, size);
    const auto* data = reinterpret_cast<const uint8_t*>(PyBytes_AsString(bytes.ptr()));
    return py::make_tuple(bytes, py::array_t<uint8_t>(size, data, bytes));
  });
  module.def("format_names", [] {
    std::vector<std::string_view> names;
    for (const Format* format : all_formats()) names.push_back(format->name);
    return names;
  });
  module.def("describe", describe);
  module.def("swap_tuning", [](const std::array<size_t, 4>& sizes) {
    const Tuning old =
        std::exchange(tuning(), {std::min(sizes[0], kLargestPiece), sizes[1], sizes[2], sizes[3]});
    return std::array{old.piece, old.block, old.per_thread, old.streaming_from};
  });
  module.def("cgroup_cpus", system::cgroup_cpus);
}

}  // namespace fastchunk::binding
