// Windows cannot lock the bytes of a folder, so the lock is a named event. Whoever makes it holds
// the lock, and it goes with its last handle.
#include "io/path_lock.hpp"

#include "base/failure.hpp"
#include "io/replace.hpp"
#include "io/windows/win32.hpp"

namespace fastchunk {
namespace {

int open_folder_of(const std::string& path) {
  const size_t slash = path.find_last_of(calls::kSeparators);
  const std::string folder = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  const int descriptor = calls::open_for_reading(folder.c_str());
  if (descriptor >= 0 || errno != ENOENT) return descriptor;
  make_folder_of(path);
  return calls::open_for_reading(folder.c_str());
}

std::string name_in_capitals(const std::string& path) {
  std::wstring name = win32::wide(path.substr(path.find_last_of(calls::kSeparators) + 1));
  CharUpperBuffW(name.data(), name.size());
  return win32::narrow(name);
}

}  // namespace

// The write reports a folder that cannot be made.
PathLock::PathLock(const std::string& path)
    : folder_(open_folder_of(path)), number_(number_for(name_in_capitals(path))) {
  if (folder_ < 0 && errno != EACCES && errno != ENOENT) refused_by_system(errno);
}

PathLock::~PathLock() {
  if (event_ != nullptr) CloseHandle(event_);
  if (folder_ >= 0) calls::close(folder_);
}

bool PathLock::try_lock() {
  const auto folder = folder_ >= 0 ? calls::status_of(folder_) : std::nullopt;
  if (!folder) return true;
  const std::wstring name = win32::wide(
      concatenate(R"(Global\fastchunk-)", folder->device, "-", folder->version[0], "-", number_));
  SetLastError(ERROR_SUCCESS);
  HANDLE event = CreateEventW(nullptr, TRUE, FALSE, name.c_str());
  const DWORD error = GetLastError();
  if (event == nullptr) return error != ERROR_ACCESS_DENIED;  // It is then another user's.
  if (error == ERROR_ALREADY_EXISTS) {
    CloseHandle(event);
    return false;
  }
  event_ = event;
  return true;
}

bool PathLock::excludes_all_writers() const {
  return event_ != nullptr && calls::is_local(folder_, nullptr);
}

}  // namespace fastchunk
