#include "base/spare_memory.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "base/failure.hpp"
#include "base/per_process.hpp"

namespace fastchunk::spare_memory {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kSmallPage = 64 * kKiB;  // This is a whole number of pages on every platform.
constexpr size_t kHeaderRoom = kSmallPage;

// By default, spares take at most this much, and at most this fraction of the usable memory. A
// program would have to be within a few percent of its limit to notice them.
constexpr size_t kDefaultLimit = 64 * kMiB;
constexpr size_t kMemoryPerSpareByte = 32;

// By default, a spare is released after this long. A loop that reads less often would gain little
// from reusing it.
constexpr auto kLifetime = std::chrono::seconds(1);

// The header lies just before the memory, in a page that the system never takes back.
struct Header {
  size_t capacity;
  bool came_zeroed;
};

Header& header_of(const void* memory) {
  return static_cast<Header*>(const_cast<void*>(memory))[-1];
}

// Memory may exceed the size asked for by a sixteenth, so that similar sizes can share a spare.
size_t most_capacity_for(size_t size) { return size + size / 16; }

// Rounds `size` up to whole huge pages, unless that would waste too much, since a huge page is
// resident as a whole. In that case the mapping ends early, and the system uses small pages for its
// last part.
size_t capacity_for(size_t size) {
  const size_t in_huge_pages = round_up(size, kHugePage);
  return in_huge_pages <= most_capacity_for(size) ? in_huge_pages : round_up(size, kSmallPage);
}

void shrink(uint8_t* memory, size_t capacity) {
  if (system::trim(memory + capacity, capacity_of(memory) - capacity)) {
    header_of(memory).capacity = capacity;
  }
}

void unmap(uint8_t* memory) {
  system::unmap(memory - kHeaderRoom, kHeaderRoom + capacity_of(memory));
}

uint8_t* map(size_t capacity) {
  uint8_t* memory = system::map(kHeaderRoom, capacity);
  if (memory != nullptr) header_of(memory) = {capacity, true};
  return memory;
}

struct Spare {
  uint8_t* memory;
  Clock::time_point expiry;
};

struct Spares {
  std::mutex mutex;
  std::array<Spare, 16> kept{};  // The oldest comes first.
  size_t count = 0;
  size_t bytes = 0;
  bool has_timer = false;  // True while a thread runs `release_as_they_expire`.

  uint8_t* remove(size_t nth) {
    uint8_t* memory = kept[nth].memory;
    std::copy(kept.begin() + nth + 1, kept.begin() + count--, kept.begin() + nth);
    bytes -= capacity_of(memory);
    return memory;
  }

  // Removes and returns the smallest spare whose capacity is in [least, most], or returns null.
  // A larger one would be cut down, and the next request of its own size would find nothing. Among
  // equals, the newest is taken.
  uint8_t* take(size_t least, size_t most) {
    const std::scoped_lock lock(mutex);
    size_t best = count;
    for (size_t nth = 0; nth < count; ++nth) {
      const size_t offered = capacity_of(kept[nth].memory);
      if (offered < least || offered > most) continue;
      best = nth;
      most = offered;
    }
    return best < count ? remove(best) : nullptr;
  }

  // Removes and unmaps a spare. The mutex is released meanwhile, because unmapping is slow.
  void release(size_t nth, std::unique_lock<std::mutex>& lock) {
    uint8_t* memory = remove(nth);
    lock.unlock();
    unmap(memory);
    lock.lock();
  }

  // Releases each spare when it expires. This runs on its own thread, because the program may never
  // call fastchunk again. The thread ends when no spare is left to expire. It is detached, so it
  // does not delay the process's exit.
  void release_as_they_expire() {
    std::unique_lock lock(mutex);
    while (count != 0) {
      const Spare* next =
          std::ranges::min_element(kept.data(), kept.data() + count, {}, &Spare::expiry);
      const Clock::time_point expiry = next->expiry;
      if (expiry == Clock::time_point::max()) break;
      if (expiry <= Clock::now()) {
        release(next - kept.data(), lock);
      } else {
        lock.unlock();
        std::this_thread::sleep_until(expiry);
        lock.lock();
      }
    }
    has_timer = false;
  }
};

std::optional<size_t> configured_limit() {
  const char* text = std::getenv("FASTCHUNK_SPARE_BYTES");
  if (text == nullptr || *text == '\0') return std::nullopt;
  size_t bytes = 0;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), bytes);
  if (*end != '\0' || error != std::errc()) {
    throw std::invalid_argument(
        concatenate("FASTCHUNK_SPARE_BYTES is '", text, "'; expected a number of bytes"));
  }
  return bytes;
}

size_t default_limit() {
  if (system::has_address_space_limit()) return 0;
  return std::min(kDefaultLimit, system::usable_memory() / kMemoryPerSpareByte);
}

}  // namespace

size_t limit() { return configured_limit().value_or(default_limit()); }

void* take(size_t size) noexcept try {
  if (size > SIZE_MAX / 2) return nullptr;
  const size_t capacity = capacity_for(std::max<size_t>(size, 1));
  Spares& spares = kOnly<Spares>.get();
  // A much larger spare is left for a result that needs all of it.
  if (uint8_t* memory = spares.take(size, capacity + std::max(capacity / 4, kHugePage))) {
    if (capacity_of(memory) > std::max(capacity, most_capacity_for(size))) shrink(memory, capacity);
    system::set_inherited(memory, capacity_of(memory), true);
    header_of(memory).came_zeroed = false;
    return memory;
  }
  uint8_t* memory = map(capacity);
  while (uint8_t* spare = memory == nullptr ? spares.take(0, SIZE_MAX) : nullptr) {
    unmap(spare);
    memory = map(capacity);
  }
  return memory;
} catch (const std::exception&) {
  return nullptr;
}

void give_back(void* memory) noexcept {
  if (memory == nullptr) return;
  auto* freed = static_cast<uint8_t*>(memory);
  try {
    const std::optional<size_t> configured = configured_limit();
    const size_t most = configured ? *configured : default_limit();
    Spares& spares = kOnly<Spares>.get();
    const bool is_kept = capacity_of(freed) <= most && system::offer(freed, capacity_of(freed));
    const size_t size = is_kept ? capacity_of(freed) : 0;
    // A forked child starts with an empty list of spares, so it must not inherit their memory.
    if (is_kept) system::set_inherited(freed, size, false);
    std::unique_lock lock(spares.mutex);
    while (spares.bytes + size > most || spares.count == spares.kept.size()) {
      spares.release(0, lock);
    }
    if (is_kept) {
      if (!configured && !spares.has_timer) {
        std::thread(&Spares::release_as_they_expire, &spares).detach();
        spares.has_timer = true;
      }
      const auto expiry = configured ? Clock::time_point::max() : Clock::now() + kLifetime;
      spares.kept[spares.count++] = {freed, expiry};
      spares.bytes += size;
      return;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the memory is unmapped below
  }
  unmap(freed);
}

size_t capacity_of(const void* memory) { return header_of(memory).capacity; }
bool came_zeroed(const void* memory) { return header_of(memory).came_zeroed; }

}  // namespace fastchunk::spare_memory
