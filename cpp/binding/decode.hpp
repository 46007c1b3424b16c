// The one call that decodes. _core.pyi describes its arguments.
#pragma once

#include <string>
#include <tuple>

#include "binding/views.hpp"

namespace fastchunk::binding {

// A chain, as Python describes it once for many calls.
class Codecs {
 public:
  // The name, element size, block elements and checksum_first of each step.
  using Described = std::vector<std::tuple<std::string, size_t, size_t, bool>>;
  explicit Codecs(const Described& described);

  // An element size that was described as 0 becomes the array's.
  std::vector<Step> steps_for(size_t element_size) const;

 private:
  std::vector<Step> steps_;
};

// 0 stands for the usable CPUs, which are counted only if a job turns out to want them.
unsigned thread_limit(py::handle threads);

void decode(const py::list& chunks, const py::array& out, const Codecs& codecs,
            py::handle chunk_shape, py::handle threads, py::handle plan);

}  // namespace fastchunk::binding
