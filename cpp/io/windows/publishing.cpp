#include "io/publishing.hpp"

#include <cerrno>

#include "io/file.hpp"
#include "io/windows/win32.hpp"

namespace fastchunk {

bool rename_atomically(const std::string& from, const std::string& to, Renaming how) {
  if (how == Renaming::exchanging) return false;
  const std::wstring old_name = win32::native_path(from.c_str());
  const std::wstring new_name = win32::native_path(to.c_str());
  const auto rename = [&] {
    return MoveFileExW(old_name.c_str(), new_name.c_str(), MOVEFILE_WRITE_THROUGH);
  };
  if (!win32::patiently(win32::kPatienceToReplace, rename)) refused_by_system(errno);
  return true;
}

// Only NTFS can flush a folder, and only for a user who may write to it.
void sync_path(const std::string& path) {
  const win32::Handle handle = win32::open(path.c_str(), GENERIC_WRITE);
  if (handle && (FlushFileBuffers(handle.get()) || win32::failed() || errno == EINVAL)) return;
  const int error = errno;
  const auto status = calls::status_at(path.c_str());
  if (!status || status->kind != calls::Status::Kind::folder) refused_by_system(error);
}

}  // namespace fastchunk
