// fastchunk._core: what Python sees of the core.
#include "base/system.hpp"
#include "binding/views.hpp"
#include "codecs/upstream.hpp"

namespace fastchunk::binding {
namespace {

py::dict describe() {
  std::vector<std::string> isas;
  for (const Kernels* table : supported_kernels()) isas.emplace_back(table->name);
  return py::dict(py::arg("isa") = selected_kernels().name,
                  py::arg("isas") = py::tuple(py::cast(isas)),
                  py::arg("threads") = runtime_of(py::none()).most_working(),
                  py::arg("zstd") = upstream::zstd_version(),
                  py::arg("libdeflate") = upstream::libdeflate_version(),
                  py::arg("blosclz") = upstream::blosclz_version());
}

// Translates the core's Failure into a private Python exception. The Python code turns that into
// the public exception, because only it knows the chunk's name.
void register_failure(py::module_& module) {
  static const py::handle type = py::exception<Failure>(module, "Failure").release();
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const Failure& failure) {
      const py::object raised = type(failure.message);
      raised.attr("chunk") = failure.chunk;
      raised.attr("blob") = failure.blob;
      raised.attr("job") = failure.job;
      raised.attr("position") = failure.position;
      raised.attr("unsupported") = failure.kind == Failure::Kind::unsupported;
      raised.attr("errno") = failure.error_number;
      py::set_error(type, raised);
    }
  });
}

}  // namespace

PYBIND11_MODULE(_core, module, py::mod_gil_not_used()) {
  // Initialise these two statics now, so that a fork cannot happen during their initialisation.
  tuning();
  supported_kernels();
  register_failure(module);

  define_encoding(module);
  define_selection(module);
  define_targets(module);
  define_storage(module);
  define_array(module);
  define_reading(module);
  define_reduction(module);
  define_small(module);
  define_hdf5(module);
  define_write(module);
  define_results(module);
  module.def("describe", describe);
  module.def("most_descriptors", system::most_descriptors);
  module.def("usable_memory", system::usable_memory);

  // The rest is only for tests and benchmarks.
  module.def("swap_tuning", [](const std::array<size_t, 4>& sizes) {
    const Tuning old =
        std::exchange(tuning(), {std::min(sizes[0], kLargestPiece), sizes[1], sizes[2], sizes[3]});
    return std::array{old.piece, old.block, old.per_thread, old.streaming_from};
  });
  module.def("cgroup_cpus", system::cgroup_cpus);
}

}  // namespace fastchunk::binding
