#include "io/windows/win32.hpp"

#include <cerrno>

namespace fastchunk::win32 {

std::wstring wide(std::string_view text) {
  std::wstring result(text.size(), 0);
  const int size = static_cast<int>(text.size());
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, result.data(), size));
  return result;
}

std::string narrow(std::wstring_view text) {
  std::string result(3 * text.size(), 0);
  const int size = static_cast<int>(text.size());
  result.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, result.data(), 3 * size, nullptr,
                                    nullptr));
  return result;
}

std::wstring native_path(const char* path) {
  const std::wstring given = wide(path);
  std::wstring full(GetFullPathNameW(given.c_str(), 0, nullptr, nullptr), 0);
  full.resize(GetFullPathNameW(given.c_str(), full.size(), full.data(), nullptr));
  if (full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

// Only a name that is not there gives ENOENT, because the chunk is then read as the fill value.
bool failed() {
  switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
      errno = ENOENT;
      break;
    case ERROR_DIRECTORY:
      errno = ENOTDIR;
      break;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      errno = EEXIST;
      break;
    case ERROR_ACCESS_DENIED:
    case ERROR_DELETE_PENDING:
    case ERROR_LOCK_VIOLATION:
    case ERROR_SHARING_VIOLATION:
      errno = EACCES;
      break;
    case ERROR_DISK_FULL:
    case ERROR_DISK_QUOTA_EXCEEDED:
    case ERROR_HANDLE_DISK_FULL:
      errno = ENOSPC;
      break;
    case ERROR_WRITE_PROTECT:
      errno = EROFS;
      break;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
      errno = ENOMEM;
      break;
    case ERROR_TOO_MANY_OPEN_FILES:
      errno = EMFILE;
      break;
    case ERROR_FILENAME_EXCED_RANGE:
      errno = ENAMETOOLONG;
      break;
    case ERROR_INVALID_HANDLE:
      errno = EBADF;
      break;
    case ERROR_INVALID_FUNCTION:
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_PARAMETER:
    case ERROR_NOT_SUPPORTED:
      errno = EINVAL;
      break;
    default:
      errno = EIO;
  }
  return false;
}

Handle open(const char* path, DWORD access, DWORD flags, DWORD creation) {
  const std::wstring name = native_path(path);
  HANDLE handle = INVALID_HANDLE_VALUE;
  const bool is_open = patiently(kPatienceToOpen, [&] {
    handle = CreateFileW(name.c_str(), access, kShareAll, nullptr, creation,
                         flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
    return handle != INVALID_HANDLE_VALUE;
  });
  return Handle(is_open ? handle : nullptr);
}

}  // namespace fastchunk::win32
