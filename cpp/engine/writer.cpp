#include "engine/writer.hpp"

namespace fastchunk {
namespace {

bool reverses_units(std::span<const int64_t> byte_order, size_t unit) {
  for (size_t i = 0; i < byte_order.size(); ++i) {
    if (static_cast<size_t>(byte_order[i]) != (i ^ (unit - 1))) return false;
  }
  return true;
}

}  // namespace

Writer::Writer(const Job& job, bool streaming, Buffers& buffers)
    : job_(job), kernels_(*job.kernels), streaming_(streaming), buffers_(buffers) {
  for (const size_t unit : {2, 4, 8}) {
    if (reverses_units(job.byte_order, unit)) swap_unit_ = unit;
  }
}

Writer::~Writer() {
  if (streaming_) kernels_.finish_streaming();
}

void Writer::write(const Placement& placement, std::span<const Block> lanes, Range range) {
  if (job_.out_is_zeroed && std::ranges::all_of(lanes, &Block::is_known_zero)) return;
  const size_t most = piece_size(lanes);
  for (size_t begin = range.begin; begin < range.end;) {
    const Range piece{begin, end_of_piece(placement, begin, std::min(range.end, begin + most))};
    if (!job_.byte_order.empty() && piece.size() < job_.element_size) {
      write_partial_element(placement, lanes, piece);
    } else if (lanes.size() > 1) {
      write_strip(placement, lanes, piece);
    } else {
      write_lane(placement, bytes_of(lanes[0], piece), piece, 0);
    }
    if (piece.end == range.end) break;
    begin = placement.next_selected(piece.end);
  }
}

size_t Writer::piece_size(std::span<const Block> lanes) const {
  const size_t staged = tuning().piece;
  if (lanes.size() > 1) return std::min(staged, buffers_.strip.size() / lanes.size());
  return lanes[0].form == Block::Form::plain && job_.byte_order.empty() ? kMiB : staged;
}

// Cuts between rows if it can. Reordering takes either whole elements, or part of just one.
size_t Writer::end_of_piece(const Placement& placement, size_t begin, size_t end) const {
  const size_t element = job_.byte_order.empty() ? 1 : job_.element_size;
  if (element != 1 && begin % element != 0) return std::min(end, round_up(begin, element));
  if (const size_t row = round_down(end, placement.row_stride()); row > begin) end = row;
  return element != 1 && end - begin >= element ? round_down(end, element) : end;
}

// The fill value, which is the one repeated block, is already in the destination's byte order.
const uint8_t* Writer::bytes_of(const Block& block, Range piece) {
  const uint8_t* bytes = block.view(piece, buffers_.unshuffled.data(), kernels_);
  if (job_.byte_order.empty() || block.form == Block::Form::repeated) return bytes;
  uint8_t* reordered = buffers_.reordered.data();
  if (swap_unit_ != 0) {
    kernels_.swap_bytes(bytes, piece.size(), swap_unit_, reordered);
    return reordered;
  }
  for (size_t element = 0; element < piece.size(); element += job_.element_size) {
    for (size_t i = 0; i < job_.element_size; ++i) {
      reordered[element + job_.byte_order[i]] = bytes[element + i];
    }
  }
  return reordered;
}

void Writer::write_lane(const Placement& placement, const uint8_t* bytes, Range piece,
                        size_t shift) {
  placement.scatter(piece, [&](const Placement::Runs& runs) {
    const uint8_t* from = bytes + (runs.offset - piece.begin);
    if (from == runs.to + shift) return;  // decoded in place
    copy({runs.to + shift, runs.to_stride, from, runs.offset_stride, size_t(runs.count),
          size_t(runs.size)});
  });
}

// Gathers the lanes' runs into long rows, then writes those.
void Writer::write_strip(const Placement& placement, std::span<const Block> lanes, Range piece) {
  buffers_.runs.clear();
  placement.scatter(piece, [&](const Placement::Runs& runs) { buffers_.runs.push_back(runs); });
  const size_t run = placement.run_size();
  const auto row = static_cast<ptrdiff_t>(run * lanes.size());

  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const uint8_t* bytes = bytes_of(lanes[lane], piece);
    ptrdiff_t gathered = 0;
    for (const Placement::Runs& runs : buffers_.runs) {
      const uint8_t* from = bytes + (runs.offset - piece.begin);
      if (static_cast<size_t>(runs.size) != run) {  // cut, so the lanes' parts do not meet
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

// A block may end inside an element. Each byte then goes to its own place in it.
void Writer::write_partial_element(const Placement& placement, std::span<const Block> lanes,
                                   Range piece) {
  const size_t element = round_down(piece.begin, job_.element_size);
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const uint8_t* bytes = lanes[lane].view(piece, buffers_.unshuffled.data(), kernels_);
    const bool is_fill = lanes[lane].form == Block::Form::repeated;
    for (size_t offset = piece.begin; offset < piece.end; ++offset) {
      const size_t target = is_fill ? offset : element + job_.byte_order[offset - element];
      write_lane(placement, bytes++, {target, target + 1}, lane * placement.run_size());
    }
  }
}

void Writer::copy(Rows rows) const {
  if (rows.to_stride == rows.from_stride && rows.to_stride == static_cast<ptrdiff_t>(rows.size)) {
    rows.size *= std::exchange(rows.count, 1);
  }
  (streaming_ ? kernels_.stream_rows : kernels_.copy_rows)(rows);
}

}  // namespace fastchunk
