#include "read/open_blobs.hpp"

#include "codecs/digest.hpp"

namespace fastchunk {
namespace {

Cache::Data made_by(const Cache::Fill& fill, size_t size) {
  const std::shared_ptr<uint8_t[]> data(new uint8_t[size]);
  fill(data.get());
  return data;
}

}  // namespace

OpenBlobs::OpenBlobs(const Job& job, size_t uses) : job_(job) {
  const ChunkTable& table = job.table;
  if (table.folder == nullptr && table.shards_entered == job.encoding.shards.size() &&
      std::ranges::count(table.blobs, Blob::Kind::path, &Blob::kind) == 0) {
    return;
  }
  shared_ = std::vector<Shared>(table.folder != nullptr ? job.targets.blobs().size()
                                                        : table.blobs.size());
  for (size_t row = 0; row < job.rows(); ++row) {
    if (const int64_t blob = job.row(row).blob; blob >= 0) shared_[blob].uses_left += uses;
  }
}

void OpenBlobs::Release::operator()(Shared* shared) const {
  if (--shared->uses_left != 0) return;
  shared->open_file = nullptr;
  shared->outermost_index = nullptr;
  shared->has_changed = shared->file && shared->file->has_changed();
  shared->file.reset();
  shared->indexes.clear();
  shared->path = std::string();
}

const File& OpenBlobs::open_file(Shared& shared, size_t blob) {
  if (const File* file = shared.open_file) return *file;
  const std::scoped_lock lock(shared.mutex);
  if (shared.file) return *shared.file;
  shared.path = job_.table.path_of(job_.targets, blob);
  // Only HDF5's chunks have extents in a file, and HDF5 would keep that file open.
  const auto closing = job_.table.extents ? File::Closing::keeps_locks : File::Closing::at_once;
  return *(shared.open_file = &shared.file.emplace(shared.path.c_str(), closing));
}

OpenBlobs::Opened OpenBlobs::open(const Extent& extent, Arena& arena) {
  const ChunkTable& table = job_.table;
  Opened opened{.version = Version{table.generation.value_or(0)}};
  if (extent.blob == Extent::kAbsent) return opened;
  if (!shared_.empty()) opened.lease.reset(&shared_[extent.blob]);
  const Blob blob = table.folder != nullptr ? Blob{Blob::Kind::path} : table.blobs[extent.blob];
  const File* file = blob.file;
  if (blob.kind == Blob::Kind::path) {
    file = &open_file(*opened.lease, extent.blob);
    opened.version = file->is_settled() ? std::optional(file->version()) : std::nullopt;
    if (!file->exists() && !table.paths_may_be_missing) file->report_absence();
  }
  opened.is_available = blob.kind != Blob::Kind::unfetched && (file == nullptr || file->exists());
  if (!opened.is_available || blob.kind == Blob::Kind::absent) return opened;

  Input whole = file != nullptr ? Input(*file, {0, file->size()}, arena) : Input(blob.memory);
  opened.input = extent.size == Extent::kWhole ? whole : whole.part(extent.offset, extent.size);
  enter_shards(opened, extent, arena);
  if (!table.generation && job_.cache != nullptr && opened.input) {
    // Comparing an uncompressed chunk would take longer than copying from it.
    const bool is_plain = is_uncompressed(job_.encoding.chain) && job_.encoding.filters.empty();
    const Digest digest = is_plain ? Digest{} : digest_of(opened.input->load());
    opened.version = Version{digest[0], digest[1], extent.skipped};
    if (is_plain) opened.version.reset();
  }
  return opened;
}

void OpenBlobs::require_unchanged() const {
  for (size_t row = 0; row < job_.rows() && !shared_.empty(); ++row) {
    const Extent extent = job_.row(row);
    if (extent.blob == Extent::kAbsent) continue;
    const Shared& shared = shared_[extent.blob];
    if (!shared.has_changed && !(shared.file && shared.file->has_changed())) continue;
    Failure failure(Failure::Kind::refused, "the file changed while it was being read", ESTALE);
    failure.chunk = extent.chunk;
    failure.blob = extent.blob;
    throw std::move(failure);
  }
}

const uint8_t* OpenBlobs::index_of(const Opened& opened, const Input& shard, size_t level,
                                   size_t offset, Arena& arena) const {
  Shared& shared = *opened.lease;
  const std::scoped_lock lock(shared.mutex);
  Cache::Data& index = shared.indexes[{level, offset, shard.size()}];
  if (index) return index.get();
  const Sharding& sharding = job_.encoding.shards[level];
  const Input stored = sharding.find_index(shard);
  const size_t size = sharding.index_size();
  const auto fill = [&](uint8_t* to) {
    sharding.decode_index(stored, to, arena, *job_.runtime.kernels);
  };
  Cache* cache = job_.table.shard_indexes;
  index = cache != nullptr && shared.file && opened.version && cache->has_room_for(size)
              ? cache->get(concatenate(level, ":", offset, ":", shard.size(), shared.path),
                           *opened.version, size, fill)
              : made_by(fill, size);
  return index.get();
}

void OpenBlobs::enter_shards(Opened& opened, const Extent& extent, Arena& arena) {
  const auto& shards = job_.encoding.shards;
  size_t offset = extent.offset;
  for (size_t level = job_.table.shards_entered; level < shards.size() && opened.input; ++level) {
    const Sharding& sharding = shards[level];
    const Input shard = *opened.input;
    const bool is_outermost = level == 0 && extent.size == Extent::kWhole;
    const uint8_t* index = is_outermost ? opened.lease->outermost_index.load() : nullptr;
    if (index == nullptr) {
      index = index_of(opened, shard, level, offset, arena);
      if (is_outermost) opened.lease->outermost_index = index;
    }
    const size_t entry = sharding.entry_of(job_.targets.chunks()[extent.chunk]);
    const auto inner = sharding.look_up(index, entry, shard.size());
    opened.input = inner ? std::optional(shard.part(inner->begin, inner->size())) : std::nullopt;
    if (inner) offset += inner->begin;
  }
}

}  // namespace fastchunk
