#include "io/calls.hpp"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/per_thread.hpp"
#include "io/windows/win32.hpp"

extern "C" _invalid_parameter_handler _set_thread_local_invalid_parameter_handler(
    _invalid_parameter_handler);

namespace fastchunk::calls {
namespace {

using win32::failed;
using win32::Handle;

// By default, the C runtime ends the process if a borrowed descriptor has been closed.
HANDLE handle_of(int descriptor) {
  const auto usual = _set_thread_local_invalid_parameter_handler([](auto...) {});
  const intptr_t handle = _get_osfhandle(descriptor);
  _set_thread_local_invalid_parameter_handler(usual);
  return handle == -1 ? nullptr : reinterpret_cast<HANDLE>(handle);
}

int descriptor_for(Handle handle) {
  if (!handle) return -1;
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(handle.get()), _O_NOINHERIT);
  if (descriptor >= 0) static_cast<void>(handle.release());
  return descriptor;
}

// Windows counts steps of 100 ns from the year 1601.
int64_t nanoseconds_in(LARGE_INTEGER time) {
  constexpr uint64_t kEpoch = 116'444'736'000'000'000;
  return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - kEpoch) * 100);
}

std::optional<Status> status_from(HANDLE handle) {
  BY_HANDLE_FILE_INFORMATION file{};
  FILE_BASIC_INFO times{};
  if (!GetFileInformationByHandle(handle, &file) ||
      !GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times)) {
    failed();
    return std::nullopt;
  }
  const auto joined = [](uint64_t high, uint64_t low) { return int64_t(high << 32 | low); };
  // FAT keeps no time of change.
  const auto changed = times.ChangeTime.QuadPart != 0 ? times.ChangeTime : times.LastWriteTime;
  const bool is_folder = (file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return Status{is_folder ? Status::Kind::folder : Status::Kind::file,
                file.dwVolumeSerialNumber,
                {joined(file.nFileIndexHigh, file.nFileIndexLow),
                 joined(file.nFileSizeHigh, file.nFileSizeLow), nanoseconds_in(times.LastWriteTime),
                 nanoseconds_in(changed)}};
}

// Returns the path with a drive's letter, or with `UNC` for a server, or nothing.
std::wstring final_path_of(HANDLE handle) {
  std::wstring path(GetFinalPathNameByHandleW(handle, nullptr, 0, 0), 0);
  const DWORD length = GetFinalPathNameByHandleW(handle, path.data(), path.size(), 0);
  path.resize(length < path.size() ? length : 0);
  return path;
}

struct ReadEvent {
  Handle handle{CreateEventW(nullptr, TRUE, FALSE, nullptr)};
};

// Renames even over a file that is open. Only NTFS and ReFS can, since Windows 10.
bool rename_as_posix_does(HANDLE file, const std::wstring& to) {
  constexpr auto kRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplacing = 1;
  constexpr DWORD kPosixSemantics = 2;
  std::vector<uint8_t> room(sizeof(FILE_RENAME_INFO) + sizeof(wchar_t) * to.size());
  auto* request = reinterpret_cast<FILE_RENAME_INFO*>(room.data());
  constexpr DWORD kFlags = kReplacing | kPosixSemantics;
  std::memcpy(room.data(), &kFlags, sizeof kFlags);  // Older headers have no name for this field.
  request->FileNameLength = sizeof(wchar_t) * to.size();
  std::ranges::copy(to, &request->FileName[0]);
  return SetFileInformationByHandle(file, kRenameInfoEx, request, room.size()) != 0;
}

}  // namespace

std::optional<Status> status_of(int descriptor) { return status_from(handle_of(descriptor)); }

std::optional<Status> status_at(const char* path) {
  const Handle handle = win32::open(path, FILE_READ_ATTRIBUTES);
  return handle ? status_from(handle.get()) : std::nullopt;
}

std::optional<Status> own_status_at(const char* path) {
  const Handle handle = win32::open(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT);
  return handle ? status_from(handle.get()) : std::nullopt;
}

bool is_local(int descriptor, const char* path) {
  const Handle opened = descriptor < 0 ? win32::open(path, FILE_READ_ATTRIBUTES) : nullptr;
  const std::wstring found = final_path_of(descriptor < 0 ? opened.get() : handle_of(descriptor));
  return !found.empty() && !found.starts_with(LR"(\\?\UNC\)");
}

// Without the slash, `C:` would be the working folder on that drive.
std::optional<std::string> real_folder(const std::string& path) {
  const Handle handle = win32::open((path + "/").c_str(), FILE_READ_ATTRIBUTES);
  std::string real = handle ? win32::narrow(final_path_of(handle.get())) : "";
  if (real.empty()) return std::nullopt;
  std::ranges::replace(real, '\\', '/');
  if (real.ends_with('/')) real.pop_back();
  return real.starts_with("//?/UNC/") ? "/" + real.substr(7) : real.substr(4);
}

// Without overlapping, the threads that read one file would take turns.
int open_for_reading(const char* path) {
  return descriptor_for(win32::open(path, GENERIC_READ, FILE_FLAG_OVERLAPPED));
}

int reader_for(int borrowed) {
  HANDLE own =
      ReOpenFile(handle_of(borrowed), GENERIC_READ, win32::kShareAll, FILE_FLAG_OVERLAPPED);
  if (own != INVALID_HANDLE_VALUE) return descriptor_for(Handle(own));
  failed();
  return -1;
}

ptrdiff_t read_at(int descriptor, size_t offset, size_t size, uint8_t* into) {
  HANDLE handle = handle_of(descriptor);
  OVERLAPPED request{};
  request.Offset = static_cast<DWORD>(offset);
  request.OffsetHigh = offset >> 32;
  request.hEvent = per_thread<ReadEvent>().handle.get();
  if (request.hEvent == nullptr) throw std::bad_alloc();
  DWORD count = 0;
  if (ReadFile(handle, into, size, &count, &request) ||
      (GetLastError() == ERROR_IO_PENDING && GetOverlappedResult(handle, &request, &count, TRUE))) {
    return count;
  }
  return GetLastError() == ERROR_HANDLE_EOF || failed() ? 0 : -1;
}

int create(const char* path) {
  return descriptor_for(win32::open(path, GENERIC_WRITE, 0, CREATE_NEW));
}

bool write_all(int descriptor, std::span<const Bytes> pieces) {
  for (Bytes left : pieces) {
    for (DWORD count = 0; !left.empty(); left = left.subspan(count)) {
      if (!WriteFile(handle_of(descriptor), left.data(), left.size(), &count, nullptr))
        return failed();
    }
  }
  return true;
}

bool wait_for_disk(int descriptor) {
  return FlushFileBuffers(handle_of(descriptor)) || failed() || errno == EINVAL;
}

bool close(int descriptor) { return _close(descriptor) == 0; }

bool make_folder(const char* path) {
  return CreateDirectoryW(win32::native_path(path).c_str(), nullptr) || failed();
}

bool remove_file(const char* path) {
  const std::wstring name = win32::native_path(path);
  return win32::patiently(win32::kPatienceToReplace, [&] { return DeleteFileW(name.c_str()); });
}

// Other file systems refuse while any program has the old file open.
bool rename_over(const char* from, const char* to) {
  const std::wstring old_name = win32::native_path(from);
  const std::wstring new_name = win32::native_path(to);
  return win32::patiently(win32::kPatienceToReplace, [&] {
    if (const Handle file = win32::open(from, DELETE);
        file && rename_as_posix_does(file.get(), new_name)) {
      return true;
    }
    return MoveFileExW(old_name.c_str(), new_name.c_str(), MOVEFILE_REPLACE_EXISTING) != 0;
  });
}

}  // namespace fastchunk::calls
