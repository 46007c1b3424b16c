#include "write/sink.hpp"

#include <algorithm>

namespace fastchunk {

std::optional<Input> OldBlob::input(Arena& arena) const {
  if (file) return Input(*file, {0, file->size()}, arena);
  return memory ? std::optional(Input(*memory)) : std::nullopt;
}

std::unique_ptr<BlobLock> FileSink::lock(size_t blob, Tasks& tasks) {
  auto lock = std::make_unique<BlobLock>(real_paths_.of(table_.path_of(targets_, blob)), true);
  lock->lock(tasks);
  return lock;
}

OldBlob FileSink::open(size_t blob) {
  auto file = std::make_unique<File>(table_.path_of(targets_, blob).c_str());
  return file->exists() ? OldBlob{std::move(file)} : OldBlob{};
}

bool FileSink::store(size_t blob, std::span<const Segment> segments, const Precondition& only) {
  return replace_file(table_.path_of(targets_, blob), segments, only);
}

bool FileSink::lacks(size_t blob) { return is_absent(table_.path_of(targets_, blob).c_str()); }

OldBlob MemorySink::open(size_t blob) {
  return {nullptr, slots.at(blob).old, slots.at(blob).skipped};
}

bool MemorySink::store(size_t blob, std::span<const Segment> segments,
                       const Precondition& /*only*/) {
  if (segments.empty()) return true;
  Slot& slot = slots.at(blob);
  for (const Segment& segment : segments) slot.size += segment.size();
  slot.bytes = std::make_unique_for_overwrite<uint8_t[]>(slot.size);
  uint8_t* to = slot.bytes.get();
  for (const Segment& segment : segments) to = std::ranges::copy(segment.memory, to).out;
  return true;
}

}  // namespace fastchunk
