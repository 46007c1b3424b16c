#include "read/stored_file.hpp"

#include <cerrno>

#include "base/failure.hpp"
#include "io/calls.hpp"
#include "read/cached_chunks.hpp"

namespace fastchunk {
namespace {

[[noreturn]] void refuse_other_version() {
  throw Failure(Failure::Kind::refused, "the file has changed since it was opened", ESTALE);
}

bool is_all_cached(const Job& job) {
  for (size_t nth = 0; nth < job.targets.chunks().size(); ++nth) {
    if (job.cache == nullptr || !job.cache->holds(key_of(job.targets.chunks()[nth]))) return false;
  }
  return true;
}

void run_on(const File& file, Job& job) {
  const Blob blob{.kind = Blob::Kind::file, .file = &file};
  job.table.blobs = {&blob, 1};
  run(job);
}

}  // namespace

bool StoredFile::is_same_version() const {
  return descriptor < 0 ? version_at(path.c_str()) == version
                        : has_same_contents(version_of(descriptor).value_or(Version{}), version);
}

void StoredFile::require_same_version() const {
  if (!is_same_version()) refuse_other_version();
}

void StoredFile::read(Job job) const {
  if (is_all_cached(job) && copy_cached(job).empty()) return;
  if (descriptor >= 0) return run_on(File(descriptor), job);
  const File file(path.c_str(), File::Closing::keeps_locks);
  if (file.version() != version) refuse_other_version();
  try {
    run_on(file, job);
  } catch (const Failure&) {
    if (!file.has_changed()) throw;
  }
  if (file.has_changed()) refuse_other_version();
}

std::vector<int64_t> copy_cached(Job job) {
  const std::vector<Blob> blobs(job.targets.blobs().size(), {Blob::Kind::unfetched});
  job.table = {.blobs = blobs, .extents{}, .generation = job.table.generation};
  return run(job);
}

}  // namespace fastchunk
