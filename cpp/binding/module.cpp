// fastchunk._core: what Python sees of the core.
#include <pybind11/stl.h>

#include "base/system.hpp"
#include "binding/decode.hpp"
#include "formats/upstream.hpp"

namespace fastchunk::binding {
namespace {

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

  py::class_<Codecs>(module, "Codecs").def(py::init<const Codecs::Described&>());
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

  // For tests and benchmarks.
  module.def("swap_tuning", [](const std::array<size_t, 4>& sizes) {
    const Tuning old =
        std::exchange(tuning(), {std::min(sizes[0], kLargestPiece), sizes[1], sizes[2], sizes[3]});
    return std::array{old.piece, old.block, old.per_thread, old.streaming_from};
  });
  module.def("cgroup_cpus", system::cgroup_cpus);
}

}  // namespace fastchunk::binding
