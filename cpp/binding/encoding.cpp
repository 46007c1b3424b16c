// Chain, Conversion and Encoding, made from the named tuples that describe them in Python.
#include "binding/parts.hpp"

namespace fastchunk::binding {
namespace {

template <class Enum, size_t N>
Enum named(const std::array<std::string_view, N>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw py::value_error("unknown name " + name);
  return static_cast<Enum>(found - names.begin());
}

HeldChain chain_of(const py::tuple& steps) {
  if (steps.size() > kLongestChain) {
    throw py::value_error(concatenate("a chain may have at most ", kLongestChain, " codecs"));
  }
  HeldChain chain;
  for (const py::handle step : steps) {
    chain.steps.push_back(
        {format_named(field<"format">(step).cast<std::string>()),
         {.element_size = field<"element_size">(step).cast<size_t>(),
          .block_elements = field<"block_elements">(step).cast<size_t>(),
          .checksum_first = field<"checksum_first">(step).cast<bool>(),
          .level = field<"level">(step).cast<int>(),
          .block_size = field<"block_size">(step).cast<size_t>(),
          .compressor = Options::Compressor{field<"compressor">(step).cast<uint8_t>()},
          .shuffle = Options::Shuffle{field<"shuffle">(step).cast<uint8_t>()},
          .content_checksum = field<"content_checksum">(step).cast<bool>()}});
  }
  return chain;
}

Operation operation_of(py::handle described) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"cast", "saturate", "clamp", "replace", "add", "multiply",
                                       "divide", "running_sum", "unpack"});
  if (py::hasattr(described, "places")) {
    return Operation(field<"places">(described).cast<std::vector<size_t>>());
  }
  return Operation(Arithmetic{
      named<Arithmetic::Kind>(kKinds, field<"kind">(described).cast<std::string>()),
      number_named(field<"takes">(described).cast<std::string>()),
      number_named(field<"gives">(described).cast<std::string>()),
      field<"first">(described).cast<uint64_t>(), field<"second">(described).cast<uint64_t>(),
      field<"scale">(described).cast<uint64_t>(), field<"offset">(described).cast<uint64_t>()});
}

HeldConversion conversion_of(const py::tuple& operations) {
  HeldConversion conversion;
  for (const py::handle operation : operations) {
    conversion.operations.push_back(operation_of(operation));
  }
  check_sizes(conversion.operations);
  return conversion;
}

// Converts Python's description of one level of sharding. The shard index is an array with the
// grid's axes plus one axis of length 2 (offset and size), and may store its axes in any order.
Sharding sharding_of(py::handle described, const Grid& grid) {
  const auto entries = field<"entries">(described).cast<std::vector<int64_t>>();
  const auto inner_shape = field<"inner_shape">(described).cast<std::vector<int64_t>>();
  Sharding sharding;
  for (size_t axis = 0; axis < grid.rank(); ++axis) {
    sharding.axes.push_back({inner_shape.at(axis) / grid.chunk_shape[axis], entries.at(axis), 0});
  }
  const auto order = field<"order">(described).cast<std::vector<size_t>>();
  size_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const bool is_pair = *axis == grid.rank();
    (is_pair ? sharding.size_stride : sharding.axes.at(*axis).stride) =
        static_cast<int64_t>(stride);
    stride *= is_pair ? 2 : entries[*axis];
  }
  sharding.big_endian = field<"big_endian">(described).cast<bool>();
  sharding.at_start = field<"at_start">(described).cast<bool>();
  sharding.chain = chain_of(field<"steps">(described)).steps_for(sizeof(uint64_t));
  return sharding;
}

void check_grid(const Encoding& encoding) {
  const Grid& grid = encoding.grid;
  if (grid.rank() > kMostAxes) {
    throw py::value_error(concatenate("an array may have at most ", kMostAxes, " axes"));
  }
  if (grid.order.size() != grid.rank()) throw py::value_error("order must name every axis");
  if (std::ranges::any_of(grid.chunk_shape, [](int64_t length) { return length < 1; })) {
    throw py::value_error("chunk_shape must be positive");
  }
  if (std::max(encoding.chunk_size(), grid.elements()) > kLargestChunk) {
    throw py::value_error(concatenate("a chunk may have at most ", kLargestChunk, " bytes"));
  }
}

Encoding encoding_of(const std::vector<int64_t>& chunk_shape, const std::vector<size_t>& order,
                     size_t element_size, const HeldChain& chain, const HeldConversion& filters,
                     std::string_view fill, const py::tuple& shards) {
  const Conversion& operations = filters.operations;
  Encoding encoding{
      .grid = {chunk_shape, order, {}},
      .element_size = element_size,
      .chain = chain.steps_for(operations.empty() ? element_size : operations[0].from_size()),
      .filters = operations,
      .fill = {fill.begin(), fill.end()}};
  check_grid(encoding);
  if ((!fill.empty() && fill.size() != element_size) ||
      (!operations.empty() && operations.back().to_size() != element_size)) {
    throw py::value_error("the fill value and the filters must give whole elements");
  }
  for (const py::handle level : shards) {
    encoding.shards.push_back(sharding_of(level, encoding.grid));
  }
  for (size_t axis = 0; axis < chunk_shape.size() && !shards.empty(); ++axis) {
    const Sharding::Axis& outermost = encoding.shards[0].axes[axis];
    encoding.grid.chunks_per_blob.push_back(outermost.chunks_per_entry * outermost.entries);
  }
  return encoding;
}

}  // namespace

Number number_named(const std::string& name) {
  constexpr auto kNumbers = std::to_array<std::string_view>(
      {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"});
  return named<Number>(kNumbers, name);
}

std::vector<Step> HeldChain::steps_for(size_t element_size) const {
  std::vector<Step> settled = steps;
  for (Step& step : settled) {
    if (step.options.element_size == 0) {
      step.options.element_size = std::max<size_t>(element_size, 1);
    }
  }
  return settled;
}

void define_encoding(py::module_& module) {
  using py::literals::operator""_a;
  py::class_<HeldChain>(module, "Chain").def(py::init(&chain_of));
  py::class_<HeldConversion>(module, "Conversion").def(py::init(&conversion_of));
  py::class_<Encoding>(module, "Encoding")
      .def(py::init(&encoding_of), py::kw_only(), "chunk_shape"_a, "order"_a, "element_size"_a,
           "chain"_a, "filters"_a, "fill"_a, "shards"_a)
      .def_property_readonly("decoding_cost",
                             [](const Encoding& self) { return decoding_cost(self.chain); })
      .def_property_readonly("can_encode",
                             [](const Encoding& self) { return can_encode(self.chain); })
      .def_property_readonly("stored_index_size", [](const Encoding& encoding) {
        return encoding.shards.at(0).stored_index_size();
      });
  module.def("format_names", [] {
    std::vector<std::string_view> names;
    for (const Format* format : all_formats()) names.push_back(format->name);
    return names;
  });
}

}  // namespace fastchunk::binding
