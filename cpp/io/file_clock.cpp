#include "io/file_clock.hpp"

#include <algorithm>
#include <chrono>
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
  std::map<uint64_t, Device> by_number;
};

}  // namespace

bool has_settled(const calls::Status& status, int descriptor, const char* path) {
  using namespace std::chrono_literals;
  const nanoseconds changed(status.version[3]);
  // Timestamps advance with the kernel's tick, or on some file systems in steps of 1 or 2 seconds.
  const nanoseconds step_end = changed + (changed % 1s == 0s ? 2020ms : 20ms);
  // The step must have ended by our own clock even for a file on a server, because some servers let
  // each client set the timestamps of the files that it writes.
  if (std::chrono::system_clock::now().time_since_epoch() < step_end) return false;

  Devices& devices = kOnly<Devices>.get();
  std::unique_lock lock(devices.mutex);
  auto found = devices.by_number.find(status.device);
  if (found == devices.by_number.end()) {
    lock.unlock();  // A slow server must not hold up the reads of other devices.
    const Device unseen{calls::is_local(descriptor, path)};
    lock.lock();
    found = devices.by_number.emplace(status.device, unseen).first;
  }
  Device& device = found->second;
  if (device.is_local) return true;
  const nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  device.least_lead = std::max(device.least_lead, changed - now);
  return now + device.least_lead >= step_end;
}

}  // namespace fastchunk
