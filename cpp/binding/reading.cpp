// Binds Reading, through which Python supplies the chunks that the core cannot fetch itself.
#include "binding/array.hpp"
#include "binding/gil.hpp"
#include "read/cached_chunks.hpp"

namespace fastchunk::binding {
namespace {

HeldTargets targets_for(const Array& array, py::handle query) {
  if (py::isinstance<HeldSelection>(query)) {
    return targets_of_selection(py::reinterpret_borrow<py::object>(query), array.core);
  }
  const auto& held = query.cast<const HeldTargets&>();
  if (held.targets->grid() != array.encoding.grid) {
    throw py::value_error("the targets are of another grid");
  }
  return held;
}

void decode_end_to_end(Job& job) {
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

void read_together(const std::vector<const Reading*>& readings) {
  std::vector<Job> jobs;
  jobs.reserve(readings.size());
  for (const Reading* reading : readings) jobs.push_back(reading->job());
  if (jobs.empty()) return;
  Runtime runtime = jobs[0].runtime;
  const auto run_one = [&](size_t nth, const Job& job) { readings[nth]->run_without_gil(job); };
  without_gil(runtime, [&] { run_together(jobs, runtime, run_one); });
}

}  // namespace

Reading::Reading(py::handle its_array, py::handle query, py::handle given, py::handle conversion,
                 py::handle its_threads, py::handle its_cache)
    : owner(py::reinterpret_borrow<py::object>(its_array)),
      array(its_array.cast<Array&>()),
      targets(targets_for(array, query)),
      out(result_for(given)),
      threads(py::reinterpret_borrow<py::object>(its_threads)),
      cache(py::reinterpret_borrow<py::object>(its_cache)),
      conversion_(conversion_between(array.encoding.element_size, out.itemsize(), conversion)) {
  if (!out.writeable()) throw py::value_error("out is read-only");
  if (cache.is_none()) return;
  cache_ = cache.cast<Cache*>();
  if (out.size() != 0 && is_of_use(*cache_, array.encoding, *targets.targets)) return;
  cache_ = nullptr;
  cache = py::none();
}

py::array Reading::result_for(py::handle given) {
  if (py::isinstance<py::array>(given)) return py::reinterpret_borrow<py::array>(given);
  return new_result(targets.targets->shape(), given.cast<py::dtype>(), array.order, is_zeroed);
}

Job Reading::job() const {
  return {.encoding = array.encoding,
          .targets = *targets.targets,
          .table = {.blobs{}, .extents{}, .generation = array.generation},
          .conversion = conversion_,
          .out = view_of(out, *targets.targets),
          .out_is_dense_heap = is_dense_heap(out),
          .out_is_zeroed = is_zeroed,
          .cache = cache_,
          .runtime = runtime_of(threads)};
}

bool Reading::locate(std::shared_ptr<FileIndex> index) {
  if (!array.in_file) return array.in_folder.has_value();
  if (!index) index = array.index.get();
  if (index) extents_ = index->find(*targets.targets);
  return index != nullptr;
}

void Reading::run() {
  Job mine = job();
  without_gil(mine.runtime, [&] { run_without_gil(mine); });
}

void Reading::run_without_gil(const Job& its_job) const { array.read_located(its_job, extents_); }

bool Reading::take_from_cache() {
  if (cache_ == nullptr || !array.generation) return false;
  Job mine = job();
  std::vector<int64_t> missed;
  without_gil(mine.runtime, [&] { missed = copy_cached(mine); });
  return lacking_.emplace(std::move(missed)).empty();
}

py::array Reading::lacking() const {
  const size_t count = lacking_ ? lacking_->size() : targets.targets->chunks().size();
  py::array_t<Extent> extents(static_cast<py::ssize_t>(count));
  for (size_t nth = 0; nth < count; ++nth) {
    extents.mutable_data()[nth] =
        ChunkTable().row(*targets.targets, lacking_ ? (*lacking_)[nth] : nth);
  }
  return extents;
}

py::object Reading::decode(py::handle table, py::handle meanwhile) const {
  const HeldTable held(table, *targets.targets, out);
  Job mine = job();
  mine.table = held.table;
  mine.table.generation = array.generation;
  std::vector<int64_t> missing;
  if (field<"end_to_end">(table).cast<bool>()) {
    decode_end_to_end(mine);
  } else {
    without_gil(mine.runtime, [&] { missing = fastchunk::run(mine); }, meanwhile);
  }
  for (int64_t& chunk : missing) chunk = static_cast<int64_t>(targets.targets->blob_of(chunk));
  return py::cast(missing);
}

void define_reading(py::module_& module) {
  py::class_<Reading>(module, "Reading")
      .def(py::init<py::handle, py::handle, py::handle, py::handle, py::handle, py::handle>())
      .def_property_readonly("encoding", [](const Reading& self) { return self.array.described; })
      .def_readonly("array", &Reading::owner)
      .def_readonly("targets", &Reading::targets)
      .def_readonly("out", &Reading::out)
      .def_readonly("threads", &Reading::threads)
      .def_readonly("cache", &Reading::cache)
      .def_readwrite("is_zeroed", &Reading::is_zeroed)
      .def("lacking", &Reading::lacking)
      .def("locate", &Reading::locate)
      .def("run", &Reading::run)
      .def("decode", &Reading::decode, py::arg("table"), py::arg("meanwhile") = py::none());
  module.def("read_together", read_together);
}

}  // namespace fastchunk::binding
