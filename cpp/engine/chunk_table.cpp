#include "engine/chunk_table.hpp"

namespace fastchunk {

std::string Folder::path_of(Position position) const {
  std::string path;
  path.reserve(prefix.size() + 8 * position.size());
  path += prefix;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    if (axis != 0) path += separator;
    path += std::to_string(position[axis]);
  }
  return path;
}

void FileIndex::add(Position position, const Extent& extent) {
  if (positions_.number(position) == extents_.size()) extents_.push_back(extent);
}

std::vector<Extent> FileIndex::find(const Targets& targets) const {
  std::vector<Extent> found(targets.chunks().size(), {0, Extent::kAbsent});
  for (size_t chunk = 0; chunk < found.size(); ++chunk) {
    if (const auto number = positions_.find(targets.chunks()[chunk])) {
      found[chunk] = extents_[*number];
    }
    found[chunk].chunk = static_cast<int64_t>(chunk);
  }
  return found;
}

}  // namespace fastchunk
