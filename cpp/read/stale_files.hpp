// Restarts a job when a file goes stale. That happens if another program writes to it in place. On
// NFS it also happens if another client replaces it, whereas on a local disk it stays readable.
#pragma once

#include <cerrno>

#include "base/failure.hpp"
#include "io/calls.hpp"
#include "read/job.hpp"

namespace fastchunk {

// Returns `run(job)`, and restarts the whole job if a file goes stale. Reopening only the file
// would be wrong, because the old shard's index would then be used on the new shard.
template <class Run>
auto restarting_if_stale(const Job& job, const Run& run) {
  // The attempts are limited, so that a writer that keeps replacing the file cannot hang the call.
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
    // `out` may no longer be zeroed, because the failed attempt may have written values where the
    // new file has none.
    restarted.emplace(job).out_is_zeroed = false;
  }
}

}  // namespace fastchunk
