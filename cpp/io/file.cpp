#include "io/file.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/failure.hpp"
#include "base/waiting.hpp"
#include "io/file_clock.hpp"
#include "io/program_locks.hpp"

namespace fastchunk {

std::optional<Version> version_of(int descriptor) {
  const auto status = calls::status_of(descriptor);
  return status ? std::optional(status->version) : std::nullopt;
}

std::optional<Version> version_at(const char* path) {
  const auto status = calls::status_at(path);
  return status ? std::optional(status->version) : std::nullopt;
}

std::optional<Version> settled_version_at(const char* path) {
  const auto status = noting_waits(0, [&] { return calls::status_at(path); });
  return status && has_settled(*status, -1, path) ? std::optional(status->version) : std::nullopt;
}

bool is_absent(const char* path) {
  return !noting_waits(0, [&] { return calls::own_status_at(path); }) && errno == ENOENT;
}

void refused_by_system(int error) {
  throw Failure(Failure::Kind::refused, std::generic_category().message(error), error);
}

File::File(const char* path, Closing closing)
    : descriptor_(closing == Closing::keeps_locks ? program_locks::reuse(path) : -1),
      closing_(closing) {
  if (descriptor_ < 0) descriptor_ = noting_waits(0, [&] { return calls::open_for_reading(path); });
  if (descriptor_ < 0 && (errno == ENOENT || errno == ENOTDIR)) {
    absence_ = errno;
  } else {
    measure();
  }
}

File::File(int descriptor)
    : descriptor_(calls::reader_for(descriptor)),
      closing_(descriptor_ == descriptor ? Closing::never : Closing::at_once) {
  measure();
}

File::~File() { let_go(); }

void File::close() const {
  if (closing_ == Closing::at_once) calls::close(descriptor_);
  if (closing_ == Closing::keeps_locks) program_locks::close_once_unlocked(descriptor_);
}

void File::let_go() {
  if (descriptor_ >= 0) close();
  descriptor_ = -1;
}

bool File::has_changed() const {
  return exists() && descriptor_ >= 0 &&
         !has_same_contents(version_of(descriptor_).value_or(Version{}), version_);
}

void File::measure() {
  if (descriptor_ < 0) refused_by_system(errno);
  const auto status = calls::status_of(descriptor_);
  if (status && status->kind == calls::Status::Kind::folder) {
    absence_ = EISDIR;
  } else if (status && status->kind == calls::Status::Kind::file) {
    version_ = status->version;
    size_ = version_[1];
    is_settled_ = has_settled(*status, descriptor_, nullptr);
  } else {
    const int error = status ? ESPIPE : errno;
    close();
    refused_by_system(error);
  }
}

void File::report_absence() const { refused_by_system(absence_); }

void File::read(size_t offset, size_t size, uint8_t* into) const {
  constexpr size_t kLargestRead = 1024 * kMiB;  // macOS refuses a read of 2 GiB.
  for (size_t done = 0; done < size;) {
    const size_t wanted = std::min(size - done, kLargestRead);
    const ptrdiff_t count = noting_waits(
        wanted, [&] { return calls::read_at(descriptor_, offset + done, wanted, into + done); });
    if (count > 0) {
      done += count;
    } else if (count == 0) {
      damaged("the file shrank from ", size_, " bytes while it was being read");
    } else {
      refused_by_system(errno);
    }
  }
}

}  // namespace fastchunk
