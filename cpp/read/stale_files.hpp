// On a local disk, an open file stays readable after it has been replaced. NFS fails with ESTALE
// instead, if another client replaced it.
#pragma once

#include <cerrno>

#include "base/failure.hpp"
#include "read/job.hpp"

namespace fastchunk {

// Returns `run(job)`, and starts that again if a file goes stale. Reopening the file alone would be
// wrong, because the old shard's index would then be used on the new shard.
template <class Run>
auto restarting_if_stale(const Job& job, const Run& run) {
  // A writer that never pauses must not keep the call from ending.
  constexpr int kMostAttempts = 8;
  const ChunkTable& table = job.table;
  std::optional<Job> restarted;
  for (int attempt = 1;; ++attempt) {
    try {
      return run(restarted ? *restarted : job);
    } catch (const Failure& failure) {
      if (failure.error_number != ESTALE || attempt == kMostAttempts) throw;
      // A file that was given as a descriptor cannot be opened again.
      if (table.folder == nullptr && table.blobs[failure.blob].kind != Blob::Kind::path) throw;
    }
    // The failed attempt may have left values where the new file has none.
    restarted.emplace(job).out_is_zeroed = false;
  }
}

}  // namespace fastchunk
