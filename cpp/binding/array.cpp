// Binds the opened array. Any read of it is one call, unless Python must supply chunks.
#include "binding/array.hpp"

#include "read/read_ahead.hpp"

namespace fastchunk::binding {
namespace {

py::array finish(Reading reading, py::handle supply) {
  py::array out = reading.out;
  if (out.size() == 0) return out;
  if (reading.locate(nullptr)) {
    reading.run();
  } else if (!reading.take_from_cache()) {
    supply(py::cast(std::move(reading)));
  }
  return out;
}

// Decodes the query's chunks and the next ones into the cache, if the reads are sequential.
void read_ahead(py::handle self, const Array& array, const Selection& selection, py::handle threads,
                py::handle cache, py::handle supply) {
  if (selection.axes.size() != array.shape.size()) return;
  auto ahead = plan_read_ahead(cache.cast<Cache&>(), array.encoding, selection, array.shape,
                               runtime_of(threads));
  if (!ahead) return;
  const py::object query = py::cast(HeldSelection(*std::move(ahead)));
  // An error is reported by the read that needs that chunk.
  try {
    finish({self, query, field<"dtype">(array.described), py::none(), threads, cache}, supply);
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): see above
  }
}

py::array read(py::handle self, py::handle query, py::handle out, py::handle conversion,
               py::handle threads, py::handle cache, py::handle supply) {
  const auto& array = self.cast<const Array&>();
  if (array.in_file) array.in_file->require_same_version();
  if (!cache.is_none() && py::isinstance<HeldSelection>(query)) {
    read_ahead(self, array, query.cast<const HeldSelection&>(), threads, cache, supply);
  }
  return finish({self, query, out, conversion, threads, cache}, supply);
}

void put_in_folder(Array& array, const Folder& folder, bool may_be_missing, py::object indexes) {
  Cache* cache = indexes.is_none() ? nullptr : indexes.cast<Cache*>();
  array.in_folder = {folder, may_be_missing, std::move(indexes), cache};
}

void put_in_file(Array& array, py::handle place, const Version& version) {
  array.in_file = py::isinstance<py::int_>(place)
                      ? StoredFile{{}, place.cast<int>(), version}
                      : StoredFile{place.cast<std::string>(), -1, version};
}

}  // namespace

Array::Array(py::object its_encoding, std::vector<int64_t> its_shape, py::object its_order,
             std::optional<int64_t> its_generation)
    : described(std::move(its_encoding)),
      core(field<"core">(described)),
      encoding(core.cast<const Encoding&>()),
      shape(std::move(its_shape)),
      order(std::move(its_order)),
      generation(its_generation) {
  if (shape.size() != encoding.grid.rank()) {
    throw py::value_error("the encoding has another number of axes");
  }
}

void Array::read_located(Job job, std::span<const Extent> extents) const {
  if (in_folder) {
    job.table.folder = &in_folder->folder;
    job.table.paths_may_be_missing = in_folder->may_be_missing;
    job.table.shard_indexes = in_folder->shard_indexes;
    return void(run(job));
  }
  if (!in_file || extents.size() != job.targets.chunks().size()) {
    throw std::invalid_argument("the chunks have not been located");
  }
  job.table.extents = extents;
  in_file->read(std::move(job));
}

void define_array(py::module_& module) {
  py::class_<Array>(module, "Array")
      .def(py::init<py::object, std::vector<int64_t>, py::object, std::optional<int64_t>>())
      .def("lies_in_folder", put_in_folder)
      .def("lies_in_file", put_in_file)
      .def_property(
          "index", [](Array& self) { return self.index.get(); },
          [](Array& self, std::shared_ptr<FileIndex> index) {
            if (index) self.index.keep(std::move(index));
          })
      .def("is_current",
           [](const Array& self) { return !self.in_file || self.in_file->is_same_version(); })
      .def("read", read);
}

}  // namespace fastchunk::binding
