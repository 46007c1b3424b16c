#include "engine/worker.hpp"

#include "base/per_thread.hpp"

namespace fastchunk {
namespace {

// Written between checkpoints, when a block is longer.
constexpr size_t kLongestWrite = 4 * kMiB;

}  // namespace

// Taken rather than borrowed, because a signal handler may start a job in the middle of another.
std::unique_ptr<Worker::Workspace> Worker::take_workspace() {
  auto& idle = per_thread<std::unique_ptr<Workspace>>();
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
  per_thread<std::unique_ptr<Workspace>>() = std::move(space_);
}

void Worker::decode_strips(Range chunks) {
  for (size_t chunk = chunks.begin; chunk < chunks.end;) {
    start(chunk, {0, job_.chunk_size()});
    for (bool widen = true; widen; ++chunk) {
      const size_t lanes = space_->lanes.size() + 1;
      widen = chunk + 1 < chunks.end && continues_strip(chunk + 1, lanes);
      auto source = open(chunk);
      if (source && (widen || lanes > 1) && source->size() <= kStripBudget / 4) source->load();
      add_lane(source, true);
      advance(lanes - 1, space_->placement.selected());  // a decoder takes its scratch now
      // The next lane would close this one's file, and is likely to need as much scratch.
      widen = widen && (!source || source->in_memory()) &&
              space_->arena.used() / lanes * (lanes + 1) <= kStripBudget;
    }
    pump(stretch_);
  }
}

void Worker::decode_part(size_t chunk, Range stretch, Part part) {
  start(chunk, stretch);
  const auto source = open(chunk);
  if (part.index != 0 && source && !is_divisible(job_.chain, *source, stretch.size())) return;
  add_lane(source, true);
  if (const Range share = share_of(part); part.index == 0 || share.size() != 0) pump(share);
}

size_t Worker::decode_unsized(size_t chunk, Range room) {
  start(chunk, room);
  add_lane(open(chunk), false);
  pump(room);
  const auto& reader = space_->lanes[0].reader;
  return reader ? reader->size() : room.size();
}

std::optional<size_t> Worker::stated_size_of(size_t chunk) {
  space_->arena.reset();
  const auto source = open(chunk);
  return source ? stated_size(job_.chain, *source) : std::nullopt;
}

void Worker::start(size_t chunk, Range stretch) {
  space_->lanes.clear();
  space_->blocks.clear();
  space_->arena.reset();
  space_->placement.locate(job_, job_.end_to_end ? 0 : job_.extent(chunk).cell);
  stretch_ = stretch;
  direct_ = job_.byte_order.empty() ? space_->placement.contiguous(stretch) : nullptr;
}

std::optional<Source> Worker::open(size_t chunk) {
  current_chunk_ = chunk;
  return sources_.open(job_.extent(chunk));
}

bool Worker::continues_strip(size_t chunk, size_t lanes) {
  space_->neighbour.locate(job_, job_.extent(chunk).cell);
  return space_->placement.is_continued_by(space_->neighbour, lanes);
}

// For the chunk that was just opened.
void Worker::add_lane(const std::optional<Source>& source, bool exact) {
  Lane& lane = space_->lanes.emplace_back(Lane{current_chunk_, std::nullopt});
  if (source) {
    const auto skipped = static_cast<uint32_t>(job_.extent(lane.chunk).skipped);
    lane.reader.emplace(job_.chain, skipped, *source, Expected{stretch_.size(), exact}, direct_,
                        space_->arena, *job_.kernels);
  }
  space_->blocks.push_back(source ? Block{} : fill_block());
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
    current_chunk_ = chunk;
    block = reader->next({wanted.begin - origin, wanted.end - origin});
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
    current_chunk_ = lane.chunk;
    while (reader.unfinished()) {
      tasks_.checkpoint();
      reader.next({reader.position(), reader.position()});
    }
  }
}

}  // namespace fastchunk
