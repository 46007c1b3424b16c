#pragma once

#include <optional>

#include "base/source.hpp"
#include "engine/job.hpp"

namespace fastchunk {

// Opens a job's chunks for one thread, which never has more than one file open.
class Sources {
 public:
  Sources(const Job& job, Arena& arena) : job_(job), arena_(arena) {}

  // Nothing if the chunk is absent. A source in a file is valid until the next call.
  std::optional<Source> open(const Extent& extent);

 private:
  const Job& job_;
  Arena& arena_;
  std::optional<system::File> file_;
  int64_t blob_of_file_ = Extent::kAbsent;
};

}  // namespace fastchunk
