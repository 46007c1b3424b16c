// Binds the files, folders and caches that arrays are read from.
#include "binding/gil.hpp"
#include "binding/views.hpp"
#include "io/program_locks.hpp"
#include "io/publishing.hpp"
#include "read/cache.hpp"

namespace fastchunk::binding {
namespace {

py::object as_tuple(const std::optional<Version>& version) {
  return version ? py::object(tuple_of(*version)) : py::none();
}

std::unique_ptr<File> open_keeping_locks(const std::string& path) {
  return with_os_errors([&] {
    auto file = std::make_unique<File>(path.c_str(), File::Closing::keeps_locks);
    if (!file->exists()) file->report_absence();
    return file;
  });
}

bool rename_path(const std::string& from, const std::string& to, bool exchanges) {
  const Renaming how = exchanges ? Renaming::exchanging : Renaming::to_free_name;
  return with_os_errors([&] { return rename_atomically(from, to, how); });
}

void sync_without_gil(const std::string& path) {
  Runtime runtime;
  with_os_errors([&] { without_gil(runtime, [&] { sync_path(path); }); });
}

}  // namespace

void define_storage(py::module_& module) {
  py::class_<File>(module, "File")
      .def(py::init(&open_keeping_locks))
      .def_property_readonly(
          "may_be_locked_by_program",
          [](const File& self) { return program_locks::may_be_held_on(self.descriptor()); })
      .def_property_readonly("descriptor", &File::descriptor);
  py::class_<Folder>(module, "Folder").def(py::init<std::string, char>());
  py::class_<Cache>(module, "Cache")
      .def(py::init<size_t, size_t, bool>(), py::arg("budget"), py::arg("slot_size") = 0,
           py::arg("is_default") = false)
      .def_property_readonly("budget", &Cache::budget)
      .def_property_readonly("is_default", &Cache::is_default)
      .def("clear", &Cache::clear)
      .def_property_readonly("bytes", [](Cache& self) { return self.counts().bytes; })
      .def_property_readonly("fills", [](Cache& self) { return self.counts().fills; });
  module.def("rename_atomically", rename_path, py::arg("old"), py::arg("new"),
             py::arg("exchanges"));
  module.def("copy_access_list", [](const std::string& from, const std::string& to) {
    with_os_errors([&] { copy_access_list(from, to); });
  });
  module.def("sync_path", sync_without_gil);
  module.def("version_of", [](int descriptor) { return as_tuple(version_of(descriptor)); });
  module.def("version_at",
             [](const std::string& path) { return as_tuple(version_at(path.c_str())); });
  module.def("settled_version_at",
             [](const std::string& path) { return as_tuple(settled_version_at(path.c_str())); });
}

}  // namespace fastchunk::binding
