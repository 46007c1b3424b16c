// What the files for Windows share.
#pragma once

#include <windows.h>

#include <chrono>
#include <memory>
#include <string>
#include <thread>

namespace fastchunk::win32 {

struct Closer {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Closer>;

// Others may read, write, rename and remove a file that we have open, as on POSIX.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);
// Returns an absolute path, in the form that has no limit of 260 characters.
std::wstring native_path(const char* path);

// Sets `errno` from the last error, and returns false.
bool failed();

// Opens a file or a folder. Returns null, having set `errno`, if it cannot.
Handle open(const char* path, DWORD access, DWORD flags = 0, DWORD creation = OPEN_EXISTING);

// Repeats `call` for a while if it is refused. That happens for a moment while the file is being
// replaced, or while a reader, a virus scanner or an indexer has it open.
template <class Call>
bool patiently(std::chrono::milliseconds patience, const Call& call) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!call()) {
    const DWORD error = GetLastError();
    const bool may_pass = error == ERROR_ACCESS_DENIED || error == ERROR_SHARING_VIOLATION ||
                          error == ERROR_DELETE_PENDING;
    if (!may_pass || std::chrono::steady_clock::now() > deadline) return failed();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

constexpr std::chrono::milliseconds kPatienceToOpen(500);
constexpr std::chrono::milliseconds kPatienceToReplace(10'000);

}  // namespace fastchunk::win32
