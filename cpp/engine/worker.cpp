#include "engine/worker.hpp"

namespace fastchunk {
namespace {

// Written between checkpoints, when a block is longer.
constexpr size_t kLongestWrite = 4 * kMiB;

}  // namespace

std::unique_ptr<Worker::Workspace>& Worker::idle_workspace() {
  thread_local std::unique_ptr<Workspace> idle;
  return idle;
}

// Taken rather than borrowed, because a signal handler may start a job in the middle of another.
std::unique_ptr<Worker::Workspace> Worker::take_workspace() {
  auto& idle = idle_workspace();
  return idle ? std::move(idle) : std::make_unique_for_overwrite<Workspace>();
}

Worker::Worker(const Job& job, bool streaming, Tasks& tasks)
    : job_(job),
      tasks_(tasks),
      streaming_(streaming),
      space_(take_workspace()),
      sources_(job, space_->arena),
      writer_(job, streaming, space_->buffers) {}

Worker::~Worker() {
  space_->lanes.clear();
  space_->fill.clear();
  space_->arena.trim();
  idle_workspace() = std::move(space_);
}

template <class Action>
auto Worker::blaming(size_t chunk, const Action& action) {
  try {
    return action();
  } catch (Failure& failure) {
    failure.chunk = chunk;
    throw;
  }
}

void Worker::decode_strips(Range chunks) {
  const Placement& placement = space_->placement;
  for (size_t chunk = chunks.begin; chunk < chunks.end;) {
    start(job_.extent(chunk).cell, {0, job_.chunk_size()});
    for (bool widen = true; widen; ++chunk) {
      const size_t lanes = space_->lanes.size() + 1;
      widen = chunk + 1 < chunks.end;
      if (widen) {
        space_->neighbour.locate(job_, job_.extent(chunk + 1).cell);
        widen = placement.is_continued_by(space_->neighbour, lanes);
      }
      // The next lane is likely to need as much scratch as each so far.
      widen = add_lane(chunk, true, widen || lanes > 1) && widen &&
              space_->arena.used() / lanes * (lanes + 1) <= kStripBudget;
    }
    pump(stretch_);
  }
}

void Worker::decode_part(size_t chunk, Part part) {
  if (!can_have_share(chunk, part)) return;
  start(job_.extent(chunk).cell, {0, job_.chunk_size()});
  add_lane(chunk, true, false);
  if (const Range share = share_of(part); part.index == 0 || share.size() != 0) pump(share);
}

size_t Worker::decode_stretch(size_t chunk, Range stretch, bool exact, Part part) {
  if (!can_have_share(chunk, part)) return stretch.size();
  start(0, stretch);
  add_lane(chunk, exact, false);
  if (const Range share = share_of(part); part.index == 0 || share.size() != 0) pump(share);
  const auto& reader = space_->lanes[0].reader;
  return reader ? reader->size() : stretch.size();
}

std::optional<size_t> Worker::stated_size_of(size_t chunk) {
  space_->arena.reset();
  return blaming(chunk, [&] {
    const auto source = sources_.open(job_.extent(chunk));
    return source ? stated_size(job_.chain, *source) : std::nullopt;
  });
}

// Under "auto", a chunk may turn out to be of a format that only its first part can decode.
bool Worker::can_have_share(size_t chunk, Part part) {
  if (part.index == 0 || job_.chain.empty() || job_.chain[0].format != nullptr) return true;
  space_->arena.reset();
  return blaming(chunk, [&] {
    auto source = sources_.open(job_.extent(chunk));
    return !source || std::ranges::any_of(all_formats(), [&](const Format* format) {
      return format->divisible && format->recognises != nullptr && format->recognises(*source);
    });
  });
}

void Worker::start(size_t cell, Range stretch) {
  space_->lanes.clear();
  space_->blocks.clear();
  space_->arena.reset();
  space_->placement.locate(job_, cell);
  stretch_ = stretch;
}

// Returns whether another lane can follow, which it cannot while this one is reading a file.
bool Worker::add_lane(size_t chunk, bool exact, bool in_strip) {
  const bool as_stored = !in_strip && job_.byte_order.empty();
  direct_ = as_stored ? space_->placement.contiguous(stretch_) : nullptr;
  Lane& lane = space_->lanes.emplace_back(Lane{chunk, std::nullopt});
  const Extent extent = job_.extent(chunk);
  const bool in_memory = blaming(chunk, [&] {
    auto source = sources_.open(extent);
    if (!source) return true;
    if (in_strip && source->size() <= kStripBudget / 4) source->load();
    lane.reader.emplace(job_.chain, static_cast<uint32_t>(extent.skipped), *source,
                        Expected{stretch_.size(), exact}, direct_, space_->arena, *job_.kernels);
    return source->in_memory();
  });
  space_->blocks.push_back(lane.reader ? Block{} : fill_block());
  // A decoder takes its scratch with its first block.
  if (in_strip && lane.reader) advance(space_->lanes.size() - 1, space_->placement.selected());
  return in_memory;
}

Block Worker::fill_block() {
  const size_t element = job_.fill.empty() ? 1 : job_.element_size;
  std::vector<uint8_t>& fill = space_->fill;
  if (fill.empty()) {
    fill.resize(round_up(std::min(kLargestPiece, job_.chunk_size()), element) + element);
    for (size_t i = 0; !job_.fill.empty() && i < fill.size(); i += element) {
      std::ranges::copy(job_.fill, &fill[i]);
    }
  }
  return {stretch_, fill.data(), Block::Form::repeated, element};
}

// Shares are of what is selected, and meet where the chunk's decoder can start.
Range Worker::share_of(Part part) const {
  if (part.count == 1) return stretch_;
  const auto& reader = space_->lanes[0].reader;
  const size_t granule = reader ? reader->granule() : 1;
  if (granule == 0) return part.index == 0 ? stretch_ : Range{};
  const Range selected = space_->placement.selected();
  const size_t begin = std::clamp(selected.begin, stretch_.begin, stretch_.end) - stretch_.begin;
  const size_t end = std::clamp(selected.end, stretch_.begin, stretch_.end) - stretch_.begin;
  const auto boundary = [&](size_t index) {
    if (index == part.count) return stretch_.end;
    const size_t even = begin + (end - begin) / part.count * index;
    return stretch_.begin + round_down(even, granule);
  };
  return {boundary(part.index), boundary(part.index + 1)};
}

// Decodes until the lane's block reaches past the start of `wanted`, or the chunk ends.
void Worker::advance(size_t lane, Range wanted) {
  auto& [chunk, reader] = space_->lanes[lane];
  Block& block = space_->blocks[lane];
  while (reader && block.range.end <= wanted.begin && !reader->exhausted()) {
    tasks_.checkpoint();
    const size_t origin = stretch_.begin;
    block = blaming(chunk, [&, &from = *reader] {
      return from.next({wanted.begin - origin, wanted.end - origin});
    });
    // Unless it is to be streamed, a shuffled block need not stop on its way.
    if (direct_ != nullptr && !streaming_ && block.form != Block::Form::plain) {
      block.copy_to(direct_, *job_.kernels);
      block = {block.range, direct_ + block.range.begin};
    }
    block.range = {block.range.begin + origin, block.range.end + origin};
  }
}

void Worker::pump(Range range) {
  const Placement& placement = space_->placement;
  const size_t end = std::min(range.end, placement.selected().end);
  for (size_t begin = placement.next_selected(range.begin); begin < end;) {
    size_t stop = std::min(end, begin + kLongestWrite);
    for (size_t lane = 0; lane < space_->lanes.size(); ++lane) {
      advance(lane, {begin, end});
      stop = std::min(stop, space_->blocks[lane].range.end);
    }
    if (stop <= begin) break;  // a chunk that was allowed to be short
    tasks_.checkpoint();
    writer_.write(placement, space_->blocks, {begin, stop});
    begin = placement.next_selected(stop);
  }
  // Damage further on may be the only sign that what has been written is wrong.
  for (Lane& lane : space_->lanes) {
    if (!lane.reader) continue;
    ChunkReader& reader = *lane.reader;
    while (reader.unfinished()) {
      tasks_.checkpoint();
      blaming(lane.chunk, [&] { return reader.next({reader.position(), reader.position()}); });
    }
  }
}

}  // namespace fastchunk
