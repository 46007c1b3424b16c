#include "io/file_clock.hpp"

#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#else
#include <sys/mount.h>
#endif

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/per_process.hpp"

namespace fastchunk {
namespace {

using std::chrono::nanoseconds;

// Tracks a lower bound on a file server's clock, which cannot be queried directly. Each timestamp
// shows a time that the server's clock has already reached, and from then on that clock advances at
// the same rate as our steady clock.
struct Device {
  bool is_local;
  // The server's clock is at least this far ahead of our steady clock.
  nanoseconds least_lead = nanoseconds::min();
};

struct Devices {
  std::mutex mutex;
  std::map<dev_t, Device> by_number;
};

}  // namespace

bool is_local(int descriptor, const char* path) {
  struct statfs volume{};
  if ((descriptor >= 0 ? fstatfs(descriptor, &volume) : statfs(path, &volume)) != 0) return false;
#ifdef __linux__
  constexpr uint32_t kXfs = 0x58465342;  // Older kernel headers lack these two.
  constexpr uint32_t kZfs = 0x2FC12FC1;
  constexpr auto kLocal = std::to_array<uint32_t>(
      {EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC, kXfs, kZfs});
  return std::ranges::count(kLocal, static_cast<uint32_t>(volume.f_type)) != 0;
#else
  return (volume.f_flags & MNT_LOCAL) != 0;
#endif
}

nanoseconds change_time(const struct stat& status) {
#ifdef __APPLE__
  const timespec time = status.st_ctimespec;
#else
  const timespec time = status.st_ctim;
#endif
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

bool has_settled(const struct stat& status, int descriptor, const char* path) {
  using namespace std::chrono_literals;
  const nanoseconds changed = change_time(status);
  // Timestamps advance with the kernel's tick, or on some file systems in steps of 1 or 2 seconds.
  const nanoseconds step_end = changed + (changed % 1s == 0s ? 2020ms : 20ms);
  // The step must have ended by our own clock even for a file on a server, because some servers let
  // each client set the timestamps of the files that it writes.
  if (std::chrono::system_clock::now().time_since_epoch() < step_end) return false;

  Devices& devices = kOnly<Devices>.get();
  std::unique_lock lock(devices.mutex);
  auto found = devices.by_number.find(status.st_dev);
  if (found == devices.by_number.end()) {
    lock.unlock();  // A slow server must not hold up the reads of other devices.
    const Device unseen{is_local(descriptor, path)};
    lock.lock();
    found = devices.by_number.emplace(status.st_dev, unseen).first;
  }
  Device& device = found->second;
  if (device.is_local) return true;
  const nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  device.least_lead = std::max(device.least_lead, changed - now);
  return now + device.least_lead >= step_end;
}

}  // namespace fastchunk
