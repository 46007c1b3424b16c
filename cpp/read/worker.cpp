#include "read/worker.hpp"

#include "base/per_thread.hpp"
#include "read/checked_chunks.hpp"

namespace fastchunk {
namespace {

// A longer block is written in steps of this size, with a checkpoint after each.
constexpr size_t kLongestWrite = 4 * kMiB;
// Reading this many unwanted bytes costs about as much as one more system call.
constexpr size_t kLongGapToRead = 16 * kKiB;
// Converting this many unwanted bytes costs about as much as starting a new range.
constexpr size_t kLongGapToConvert = 4 * kKiB;
// A read with more runs than this may count as scattered. This many separate reads of a file take
// about as long as a library needs to find a cached chunk.
constexpr size_t kFewRuns = 4;

}  // namespace

Worker::Shared::Shared(const Job& its_job, const CachedChunks& its_cached, bool is_streaming,
                       size_t uses)
    : job(its_job),
      cached(its_cached),
      streaming(is_streaming),
      blobs(job, uses),
      conversion(job.encoding.filters),
      is_unavailable(job.rows()) {
  conversion.insert(conversion.end(), job.conversion.begin(), job.conversion.end());
  check_sizes(conversion);
}

std::vector<int64_t> Worker::Shared::unavailable() const {
  std::vector<int64_t> chunks;
  for (size_t row = 0; row < is_unavailable.size(); ++row) {
    if (is_unavailable[row]) chunks.push_back(job.row(row).chunk);
  }
  std::ranges::sort(chunks);
  return chunks;
}

// The workspace is moved out of the thread's slot while it is in use, because a signal handler may
// start a job in the middle of another.
std::unique_ptr<Worker::Workspace> Worker::take_workspace() {
  auto& idle = per_thread<std::unique_ptr<Workspace>>();
  return idle ? std::move(idle) : std::make_unique_for_overwrite<Workspace>();
}

Worker::Worker(Shared& shared, Tasks& tasks)
    : shared_(shared),
      job_(shared.job),
      tasks_(tasks),
      space_(take_workspace()),
      scatter_(job_, shared.streaming, space_->buffers) {}

Worker::~Worker() {
  space_->lanes.clear();
  space_->fill.clear();
  space_->arena.trim();
  if (!job_.targets.is_selection() || space_->placement.has_hops()) {  // free what can be large
    space_->placement = space_->neighbour = Placement();
    space_->pending = std::vector<Pending>();
  }
  per_thread<std::unique_ptr<Workspace>>() = std::move(space_);
}

void Worker::decode_strips(Range rows) {
  for (size_t row = rows.begin; row < rows.end;) {
    start(row, {0, job_.chunk_size()});
    for (bool widen = true; widen; ++row) {
      const size_t lanes = space_->lanes.size() + 1;
      widen = row + 1 < rows.end && continues_strip(row + 1, lanes);
      Lane& lane = open(row);
      auto& input = lane.opened.input;
      if (!lane.opened.is_available) shared_.is_unavailable[row] = true;
      if (input && (widen || lanes > 1) && input->size() <= kStripBudget / 4) input->load();
      if (!input || input->in_memory()) lane.opened.lease.reset();
      start_reader(lane, true);
      advance(lanes - 1, selected_);  // makes the decoder allocate its scratch memory now
      // Add another lane only if this one no longer needs its file, because a thread reads one file
      // at a time. The budget must also have room for one more lane of the average size so far.
      widen = widen && (!input || input->in_memory()) &&
              space_->arena.used() / lanes * (lanes + 1) <= kStripBudget;
    }
    pump(stretch_);
  }
}

void Worker::decode_portion(size_t row, Range stretch, Portion portion) {
  start(row, stretch);
  Cache::Data unchanged = portion.count == 1 ? shared_.cached.if_unchanged(row) : nullptr;
  Lane& lane = unchanged ? space_->lanes.emplace_back(Lane{row, {}}) : open(row);
  lane.cached = std::move(unchanged);
  const auto& input = lane.opened.input;
  if (!lane.cached && !use_cache(lane)) {
    if (!lane.opened.is_available) {
      // Every portion reports this, because the cache may have served the chunk's other portions.
      shared_.is_unavailable[row] = true;
      if (!job_.table.paths_may_be_missing) return;
    }
    if (shared_.divides_after_checksums && input) {
      return check_then_divide(job_, row, *input, space_->arena, tasks_);
    }
    if (portion.index != 0 && input && !is_divisible(job_.encoding.chain, *input, stretch.size())) {
      return;
    }
  }
  start_reader(lane, true);
  if (const Range share = share_of(portion); portion.index == 0 || share.size() != 0) pump(share);
}

size_t Worker::decode_unsized(size_t row, Range room) {
  start(row, room);
  Lane& lane = open(row);
  start_reader(lane, false);
  pump(room);
  return lane.reader ? lane.reader->size() : room.size();
}

std::optional<size_t> Worker::stated_size_of(size_t row) {
  space_->lanes.clear();
  space_->arena.reset();
  const auto& input = open(row).opened.input;
  const auto size = input ? stated_size(job_.encoding.chain, *input) : std::nullopt;
  const Conversion& filters = job_.encoding.filters;
  if (!size || filters.empty()) return size;
  return saturating_product(*size / filters.front().from_size(), filters.back().to_size());
}

void Worker::start(size_t row, Range stretch) {
  space_->lanes.clear();
  space_->blocks.clear();
  space_->pending.clear();
  space_->arena.reset();
  chunk_ = job_.row(row).chunk;
  stretch_ = stretch;
  selected_ = {SIZE_MAX, 0};
  placed_ = SIZE_MAX;
  const size_t targets = job_.targets.count_in(chunk_);
  for (size_t target = 0; target < targets; ++target) {
    const Range selected = place(target).selected();
    selected_ = {std::min(selected_.begin, selected.begin), std::max(selected_.end, selected.end)};
    space_->pending.push_back({selected.begin, target});
  }
  if (job_.consumer != nullptr) return job_.consumer->start_chunk(job_.targets.chunks()[chunk_]);
  direct_ = targets == 1 ? space_->placement.contiguous(stretch) : nullptr;
}

const Placement& Worker::place(size_t target) {
  if (std::exchange(placed_, target) != target) {
    job_.targets.place(chunk_, target, job_.out, space_->placement);
  }
  return space_->placement;
}

Worker::Lane& Worker::open(size_t row) {
  current_row_ = row;
  return space_->lanes.emplace_back(Lane{row, shared_.blobs.open(job_.row(row), space_->arena)});
}

// Returns true if the lane's chunk has come from the cache, and so needs no decoding.
bool Worker::use_cache(Lane& lane) {
  if (job_.cache == nullptr) return false;
  const Placement& last = space_->placement;
  const bool is_scattered =
      space_->pending.size() > kFewRuns ||
      (last.runs() > kFewRuns && last.runs() * last.run_size() <= last.selected().size() / 2);
  const auto cached = shared_.cached.get(lane.row, is_scattered, lane.opened, space_->arena);
  if (!cached) return false;
  lane.cached = *cached;
  lane.opened.input.reset();
  return true;
}

void Worker::start_reader(Lane& lane, bool exact) {
  const Conversion& conversion = lane.cached ? job_.conversion : shared_.conversion;
  // When streaming, do not convert straight into the destination. Converted elements pass through
  // the CPU's cache anyway, and can be written from there with streaming stores.
  uint8_t* direct = shared_.streaming && !conversion.empty() ? nullptr : direct_;
  const auto read = [&](Chain chain, const Input& input) {
    lane.reader.emplace(chain, job_.row(lane.row).skipped, conversion, input,
                        Expected{stretch_.size(), exact}, direct, space_->arena,
                        *job_.runtime.kernels);
  };
  if (lane.cached) {
    read({}, Input({lane.cached.get(), job_.encoding.chunk_size()}));
  } else if (lane.opened.input) {
    read(job_.encoding.chain, *lane.opened.input);
  }
  space_->blocks.push_back(lane.reader ? Block{} : fill_block());
}

bool Worker::continues_strip(size_t row, size_t lanes) {
  job_.targets.place(job_.row(row).chunk, 0, job_.out, space_->neighbour);
  return space_->placement.is_continued_by(space_->neighbour, lanes);
}

Block Worker::fill_block() {
  const bool is_zero = job_.encoding.fill.empty() && job_.conversion.empty();
  const size_t element = is_zero ? 1 : job_.out.element_size;
  std::vector<uint8_t>& fill = space_->fill;
  if (fill.empty()) {
    fill.resize(round_up(std::min(kLargestPiece, job_.chunk_size()), element) + element);
    std::vector<uint8_t> stored = job_.encoding.fill;
    stored.resize(job_.encoding.element_size);
    if (job_.conversion.empty()) {
      std::copy_n(stored.begin(), std::min(element, stored.size()), fill.begin());
    } else {
      Converter(job_.conversion, *job_.runtime.kernels).convert(stored.data(), 1, fill.data());
    }
    repeat_first(element, fill);
  }
  return {stretch_, fill.data(), Block::Form::repeated, element};
}

// Returns the range that `portion` decodes. The selected range is cut into equal shares, and each
// cut is moved back to an offset where the decoder can start. If the chunk cannot be divided, the
// first portion gets all of it.
Range Worker::share_of(Portion portion) const {
  if (portion.count == 1) return stretch_;
  const auto& reader = space_->lanes[0].reader;
  const size_t granule = reader ? reader->granule() : 1;
  if (granule == 0) return portion.index == 0 ? stretch_ : Range{};
  const size_t begin = std::clamp(selected_.begin, stretch_.begin, stretch_.end) - stretch_.begin;
  const size_t end = std::clamp(selected_.end, stretch_.begin, stretch_.end) - stretch_.begin;
  const auto boundary = [&](size_t index) {
    if (index == portion.count) return stretch_.end;
    const size_t even = begin + (end - begin) / portion.count * index;
    return stretch_.begin + round_down(even, granule);
  };
  return {boundary(portion.index), boundary(portion.index + 1)};
}

// Returns the range that is worth reading or converting in one go, for decoders that can stop
// anywhere.
Range Worker::wanted_from(const Pending& next, size_t end) {
  const size_t long_gap = shared_.conversion.empty() ? kLongGapToRead : kLongGapToConvert;
  const size_t limit = std::min(end, next.offset + std::max(tuning().block, long_gap));
  size_t stop = place(next.target).end_of_cluster({next.offset, limit}, long_gap);
  if (space_->pending.size() > 1) stop = std::max(stop, std::min(limit, next.offset + long_gap));
  return {next.offset, stop};
}

// Decodes until the lane's block reaches past the start of `wanted`, or the chunk ends.
void Worker::advance(size_t lane, Range wanted) {
  auto& reader = space_->lanes[lane].reader;
  Block& block = space_->blocks[lane];
  while (reader && block.range.end <= wanted.begin && !reader->exhausted()) {
    tasks_.checkpoint();
    const size_t origin = stretch_.begin;
    current_row_ = space_->lanes[lane].row;
    block = reader->next({wanted.begin - origin, wanted.end - origin});
    // A shuffled block is unshuffled straight into the destination, unless that is to be streamed.
    if (direct_ != nullptr && !shared_.streaming && block.is_shuffled()) {
      block.copy_to(direct_, *job_.runtime.kernels);
      block = {block.range, direct_ + block.range.begin};
    }
    block.range = {block.range.begin + origin, block.range.end + origin};
  }
}

void Worker::use(const Placement& placement, Range range) {
  if (job_.consumer == nullptr) return scatter_.write(placement, space_->blocks, range);
  job_.consumer->take(placement, space_->blocks[0], range);
}

// Decodes `range` in one pass and writes it to the targets. A heap yields the target that wants the
// earliest byte. The block with that byte is decoded, and copied to every target that wants some of
// it.
void Worker::pump(Range range) {
  std::vector<Pending>& pending = space_->pending;
  const auto later = [](const Pending& a, const Pending& b) { return a.offset > b.offset; };
  const size_t end = std::min(range.end, selected_.end);
  std::ranges::make_heap(pending, later);
  for (size_t stop = range.begin;;) {
    while (!pending.empty() && pending.front().offset < stop) {
      std::ranges::pop_heap(pending, later);
      Pending& next = pending.back();
      const Placement& placement = place(next.target);
      const size_t last = placement.selected().end;
      if (next.offset >= range.begin) use(placement, {next.offset, std::min(stop, last)});
      next.offset = placement.next_selected(stop);
      next.offset < last ? void(std::ranges::push_heap(pending, later)) : pending.pop_back();
    }
    if (pending.empty() || pending.front().offset >= end) break;
    const Range wanted = wanted_from(pending.front(), end);
    stop = std::min(end, wanted.begin + kLongestWrite);
    for (size_t lane = 0; lane < space_->lanes.size(); ++lane) {
      advance(lane, wanted);
      stop = std::min(stop, space_->blocks[lane].range.end);
    }
    if (stop <= wanted.begin) break;  // the chunk ended early, as an unsized one may
    tasks_.checkpoint();
  }
  // Decode further where that is needed to verify the blocks already written, because corruption in
  // them may be detectable only later in the chunk.
  for (Lane& lane : space_->lanes) {
    current_row_ = lane.row;
    ElementReader* reader = lane.reader ? &*lane.reader : nullptr;
    while (reader != nullptr && reader->verify_more()) tasks_.checkpoint();
  }
}

}  // namespace fastchunk
