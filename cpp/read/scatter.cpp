#include "read/scatter.hpp"

#include <utility>

namespace fastchunk {
namespace {

// Unshuffling this many unwanted bytes costs about as much as starting a new piece.
constexpr size_t kLongGap = 2 * kKiB;
// Unshuffling this many bytes takes about as long as picking a single byte from the planes.
constexpr size_t kUnshuffledPerPick = 128;

bool is_worth_picking(const Placement& placement, const Block& block) {
  return block.form == Block::Form::byte_shuffled && placement.run_size() < kCacheLine &&
         placement.runs() * placement.run_size() <=
             placement.selected().size() / kUnshuffledPerPick;
}

void pick(const Placement& placement, const Block& block, Range range) {
  placement.each_run(range, [&](const Placement::Runs& runs) {
    for (int64_t i = 0; i < runs.count; ++i) {
      const size_t offset = runs.offset + i * runs.offset_stride;
      block.pick({offset, offset + runs.size}, runs.to + i * runs.to_stride);
    }
  });
}

}  // namespace

Scatter::Scatter(const Job& job, bool streaming, Buffers& buffers)
    : kernels_(*job.runtime.kernels),
      out_is_zeroed_(job.out_is_zeroed),
      streaming_(streaming),
      buffers_(buffers) {}

Scatter::~Scatter() {
  if (streaming_) kernels_.finish_streaming();
}

void Scatter::write(const Placement& placement, std::span<const Block> lanes, Range range) {
  if (out_is_zeroed_ && std::ranges::all_of(lanes, &Block::is_known_zero)) return;
  if (lanes.size() == 1 && is_worth_picking(placement, lanes[0])) {
    return pick(placement, lanes[0], range);
  }
  for (size_t begin = range.begin; begin < range.end;) {
    const Range piece{begin, end_of_piece(placement, lanes, {begin, range.end})};
    if (lanes.size() > 1) {
      write_strip(placement, lanes, piece);
    } else {
      write_lane(placement, bytes_of(lanes[0], piece), piece);
    }
    if (piece.end == range.end) break;
    begin = placement.next_selected(piece.end);
  }
}

// Returns where the next piece ends, which is between two rows if possible.
size_t Scatter::end_of_piece(const Placement& placement, std::span<const Block> lanes,
                             Range left) const {
  size_t most = tuning().piece;
  if (lanes.size() > 1) {
    most = std::min(most, buffers_.strip.size() / lanes.size());
  } else if (lanes[0].form == Block::Form::plain && !placement.has_hops()) {
    most = kMiB;  // nothing is staged, and each byte is visited once
  } else if (lanes[0].is_shuffled() && placement.has_hops()) {
    left.end =
        placement.end_of_cluster({left.begin, std::min(left.end, left.begin + most)}, kLongGap);
  }
  if (left.size() <= most) return left.end;
  const size_t row = round_down(left.begin + most, placement.row_stride());
  return row > left.begin ? row : left.begin + most;
}

const uint8_t* Scatter::bytes_of(const Block& block, Range piece) {
  return block.view(piece, buffers_.unshuffled.data(), kernels_);
}

void Scatter::write_lane(const Placement& placement, const uint8_t* bytes, Range piece) {
  placement.scatter(piece, [&](const Placement::Runs& runs) {
    // Measure from the first hop, because a unit may start before the piece even though its hops
    // lie within it.
    const Hop first = runs.hops.empty() ? Hop{} : runs.hops.front();
    const uint8_t* from = bytes + (runs.offset + first.from - piece.begin);
    Rows rows{runs.to + first.to, runs.to_stride,     from,
              runs.offset_stride, size_t(runs.count), size_t(runs.size)};
    if (runs.hops.empty()) {
      if (from != runs.to) copy(rows);  // if equal, it was decoded in place
    } else if (rows.size < kCacheLine) {
      kernels_.copy_hops(rows, runs.hops.data(), runs.hops.size());
    } else {
      for (const Hop& hop : runs.hops) {
        rows.to = runs.to + hop.to;
        rows.from = from + (hop.from - first.from);
        copy(rows);
      }
    }
  });
}

// Gathers the lanes' runs into long rows, then writes those.
void Scatter::write_strip(const Placement& placement, std::span<const Block> lanes, Range piece) {
  buffers_.runs.clear();
  placement.scatter(piece, [&](const Placement::Runs& runs) { buffers_.runs.push_back(runs); });
  const size_t run = placement.run_size();
  const auto row = static_cast<ptrdiff_t>(run * lanes.size());

  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const uint8_t* bytes = bytes_of(lanes[lane], piece);
    ptrdiff_t gathered = 0;
    for (const Placement::Runs& runs : buffers_.runs) {
      const uint8_t* from = bytes + (runs.offset - piece.begin);
      if (static_cast<size_t>(runs.size) != run) {  // a partial run cannot join a long row
        std::memcpy(runs.to + lane * run, from, runs.size);
        continue;
      }
      kernels_.copy_rows({&buffers_.strip[gathered + lane * run], row, from, runs.offset_stride,
                          size_t(runs.count), run});
      gathered += runs.count * row;
    }
  }

  const uint8_t* rows = buffers_.strip.data();
  for (const Placement::Runs& runs : buffers_.runs) {
    if (static_cast<size_t>(runs.size) != run) continue;
    copy({runs.to, runs.to_stride, rows, row, size_t(runs.count), size_t(row)});
    rows += runs.count * row;
  }
}

void Scatter::copy(Rows rows) const {
  if (rows.to_stride == rows.from_stride && rows.to_stride == static_cast<ptrdiff_t>(rows.size)) {
    rows.size *= std::exchange(rows.count, 1);
  }
  (streaming_ ? kernels_.stream_rows : kernels_.copy_rows)(rows);
}

}  // namespace fastchunk
