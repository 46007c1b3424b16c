// Binds Reduction, which adds the shares of a selection to totals that Python owns.
#include "reduce/reduction.hpp"

#include <deque>

#include "binding/array.hpp"
#include "binding/gil.hpp"

namespace fastchunk::binding {
namespace {

constexpr std::array<std::string_view, 9> kStatistics{
    "exact_sum", "sum", "missing", "weight", "spread", "least", "greatest", "bins", "occurrences"};

void require(bool condition) {
  if (!condition) throw py::value_error("the arguments of a reduction do not fit together");
}

Number number_of(const py::dtype& dtype) {
  return number_named(concatenate(std::string(1, dtype.kind()), dtype.itemsize()));
}

class HeldReduction {
 public:
  // `described` is Python's Tile.
  explicit HeldReduction(py::object described)
      : owner_(std::move(described)),
        shape_(field<"shape">(owner_).cast<std::vector<int64_t>>()),
        reduction_{.type = number_of(field<"dtype">(owner_).cast<py::dtype>()),
                   .slots = field<"slots">(owner_).cast<size_t>(),
                   .slot_strides = field<"slot_strides">(owner_).cast<std::vector<int64_t>>()} {
    require(reduction_.slot_strides.size() == shape_.size());
    if (const py::object groups = field<"groups">(owner_); !groups.is_none()) {
      reduction_.group_axis = field<"group_axis">(owner_).cast<size_t>();
      reduction_.groups = span_of<const int64_t>(groups);
      require(std::ssize(reduction_.groups) == shape_.at(reduction_.group_axis));
    }
    if (const py::object given = field<"weights">(owner_); !given.is_none()) {
      const auto weights = given.cast<py::array>();
      require(std::ranges::equal(std::span(weights.shape(), weights.ndim()), shape_));
      reduction_.weights = {static_cast<const uint8_t*>(weights.data()),
                            number_of(weights.dtype())};
      for (py::ssize_t axis = 0; axis < weights.ndim(); ++axis) {
        reduction_.weights.strides.push_back(weights.strides(axis) / weights.itemsize());
      }
    }
    for (const py::handle measure : field<"measures">(owner_)) add_measure(measure);
  }

  // Each share has an Array, what locates its chunks, a Selection, positions and a conversion.
  void add(const py::list& given, py::handle threads) {
    std::vector<Share> shares;
    Held held;
    for (const py::handle item : given) shares.push_back(share_of(item.cast<py::tuple>(), held));
    Runtime runtime = runtime_of(threads);
    without_gil(runtime, [&] { reduce(reduction_, shares, runtime); });
  }

  void join(const std::vector<py::array>& totals) {
    require(totals.size() == reduction_.measures.size());
    for (size_t nth = 0; nth < totals.size(); ++nth) {
      const Measure& measure = reduction_.measures[nth];
      const size_t slots = reduction_.slots;
      require(has_room_for(totals[nth], measure));
      join_totals(measure, selected_kernels(), static_cast<const uint8_t*>(totals[nth].data()),
                  slots, slots, measure.totals, slots, 1);
    }
  }

  uint64_t done() const { return reduction_.done; }

 private:
  struct Held {
    std::deque<std::vector<int64_t>> positions;
    std::deque<Buffer> buffers;
  };

  bool has_room_for(const py::array& totals, const Measure& measure) const {
    return (totals.flags() & py::array::c_style) != 0 &&
           size_t(totals.nbytes()) == measure.planes * measure.total_size * reduction_.slots;
  }

  void add_measure(py::handle described) {
    const auto name = field<"statistic">(described).cast<std::string>();
    const size_t nth = std::ranges::find(kStatistics, name) - kStatistics.begin();
    auto totals = field<"totals">(described).cast<py::array>();
    Measure measure{.statistic = static_cast<Statistic>(nth),
                    .type = number_of(field<"dtype">(described).cast<py::dtype>()),
                    .skips_nan = field<"skips_nan">(described).cast<bool>(),
                    .total_size = static_cast<size_t>(totals.itemsize()),
                    .planes = static_cast<size_t>(totals.shape(0)),
                    .totals = static_cast<uint8_t*>(totals.mutable_data())};
    require(nth < kStatistics.size() && totals.size() != 0 && has_room_for(totals, measure));
    std::memcpy(&measure.start, measure.totals, measure.total_size);
    if (measure.statistic == Statistic::bins) {
      measure.edges = span_of<const double>(field<"edges">(described));
      require(measure.edges.size() == measure.planes + 1);
    }
    reduction_.measures.push_back(measure);
  }

  Share share_of(const py::tuple& item, Held& held) const {
    const auto& array = item[0].cast<const Array&>();
    const size_t number_size = size_of(reduction_.type);
    Share share{&array.encoding,
                conversion_between(array.encoding.element_size, number_size, item[4]),
                item[2].cast<const HeldSelection&>(),
                {}};
    const auto positions = item[3].cast<py::sequence>();
    require(share.selection.axes.size() == shape_.size() && positions.size() == shape_.size());
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      move_to(share.selection.axes[axis].picks, positions[axis], shape_[axis], held);
    }
    if (py::isinstance<py::array>(item[1])) {  // These are the bytes of the array's only chunk.
      const Blob blob{Blob::Kind::memory, held.buffers.emplace_back(item[1]).bytes()};
      share.uses_files = false;
      share.read = [blob](Job job) {
        job.table.blobs = {&blob, 1};
        run(job);
      };
    } else {
      const auto index = item[1].is_none() ? nullptr : item[1].cast<std::shared_ptr<FileIndex>>();
      share.read = [&array, index](const Job& job) {
        array.read_located(job, index ? index->find(job.targets) : std::vector<Extent>());
      };
    }
    return share;
  }

  // Turns the positions in a share into those in the whole selection, by a range or a list.
  static void move_to(Picks& picks, py::handle given, int64_t length, Held& held) {
    require(picks.count > 0 && py::len(given) == size_t(picks.count));
    const Sequence places =
        py::isinstance<py::array>(given)
            ? Sequence{.listed = span_of<const int64_t>(given).data()}
            : Sequence{field<"start">(given).cast<int64_t>(), field<"step">(given).cast<int64_t>()};
    Sequence& own = picks.positions;
    const auto is_inside = [&](int64_t position) { return position >= 0 && position < length; };
    if (places.listed == nullptr && own.listed == nullptr) {
      own = {places[own.start], own.step * places.step};
      return require(is_inside(own[0]) && is_inside(own[picks.count - 1]));
    }
    std::vector<int64_t>& moved = held.positions.emplace_back(picks.count);
    for (int64_t i = 0; i < picks.count; ++i) moved[i] = places[own[i]];
    own = {.listed = moved.data()};
    require(std::ranges::all_of(moved, is_inside));
  }

  py::object owner_;
  std::vector<int64_t> shape_;
  Reduction reduction_;
};

}  // namespace

void define_reduction(py::module_& module) {
  py::class_<HeldReduction>(module, "Reduction")
      .def(py::init<py::object>())
      .def("add", &HeldReduction::add)
      .def("join", &HeldReduction::join)
      .def_property_readonly("done", &HeldReduction::done);
}

}  // namespace fastchunk::binding
