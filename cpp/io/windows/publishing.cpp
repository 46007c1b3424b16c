#include "io/publishing.hpp"

#include <aclapi.h>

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

// A file system without such lists has none to copy.
void copy_access_list(const std::string& from, const std::string& to) {
  PACL list = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (GetNamedSecurityInfoW(win32::native_path(from.c_str()).c_str(), SE_FILE_OBJECT,
                            DACL_SECURITY_INFORMATION, nullptr, nullptr, &list, nullptr,
                            &descriptor) != ERROR_SUCCESS) {
    return;
  }
  SECURITY_DESCRIPTOR_CONTROL control = 0;
  DWORD revision = 0;
  GetSecurityDescriptorControl(descriptor, &control, &revision);
  const DWORD inheritance = (control & SE_DACL_PROTECTED) != 0
                                ? PROTECTED_DACL_SECURITY_INFORMATION
                                : UNPROTECTED_DACL_SECURITY_INFORMATION;
  const DWORD error =
      list == nullptr ? ERROR_SUCCESS
                      : SetNamedSecurityInfoW(win32::native_path(to.c_str()).data(), SE_FILE_OBJECT,
                                              DACL_SECURITY_INFORMATION | inheritance, nullptr,
                                              nullptr, list, nullptr);
  LocalFree(descriptor);
  SetLastError(error);
  if (error != ERROR_SUCCESS && !win32::failed() && errno != EINVAL) refused_by_system(errno);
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
