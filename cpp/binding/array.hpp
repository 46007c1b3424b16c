// An opened array, and one read of it.
#pragma once

#include "binding/views.hpp"
#include "read/cache.hpp"
#include "read/stored_file.hpp"

namespace fastchunk::binding {

// Its chunks are the files of a folder, lie in one file, or are supplied by Python. Only the index
// changes once it is in use.
struct Array {
  struct InFolder {
    Folder folder;
    bool may_be_missing;
    py::object owner;  // of `shard_indexes`
    Cache* shard_indexes;
  };

  Array(py::object its_encoding, std::vector<int64_t> its_shape, py::object its_order,
        std::optional<int64_t> its_generation);

  // Runs a job on the chunks in the folder, or else on `extents` of the file. It needs no GIL.
  void read_located(Job job, std::span<const Extent> extents) const;

  py::object described;  // Python's Encoding
  py::object core;       // keeps `encoding` alive
  const Encoding& encoding;
  std::vector<int64_t> shape;
  py::object order;  // of a new result
  std::optional<int64_t> generation;
  std::optional<InFolder> in_folder;
  std::optional<StoredFile> in_file;
  KeptIndex index;
};

class Reading {
 public:
  // `query` is a Selection or Targets. `out` is an array, or the dtype of a new one.
  Reading(py::handle array, py::handle query, py::handle out, py::handle conversion,
          py::handle threads, py::handle cache);

  // Finds the chunks without Python's help, or returns false. `index` may be null.
  bool locate(std::shared_ptr<FileIndex> index);
  // Reads the chunks that `locate` has found.
  void run();
  void run_without_gil(const Job& its_job) const;
  // Copies what the cache holds, and returns true if nothing else is needed.
  bool take_from_cache();
  py::array lacking() const;
  py::object decode(py::handle table, py::handle meanwhile) const;
  Job job() const;

  py::object owner;  // of `array`
  Array& array;
  HeldTargets targets;
  bool is_zeroed = false;
  py::array out;
  py::object threads;
  py::object cache;

 private:
  py::array result_for(py::handle given);

  Conversion conversion_;
  Cache* cache_ = nullptr;
  std::vector<Extent> extents_;
  std::optional<std::vector<int64_t>> lacking_;  // all chunks, until the cache has been asked
};

}  // namespace fastchunk::binding
