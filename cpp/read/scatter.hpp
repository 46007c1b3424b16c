// Copies decoded blocks to the destination, in pieces that fit the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "read/job.hpp"

namespace fastchunk {

// Writes the blocks of one chunk, or of several neighbouring chunks as the lanes of a strip. A
// strip joins the chunks' short rows into long ones. Short rows are slow to write, because the
// partial cache lines at their ends must first be read from memory.
class Scatter {
 public:
  // Staging memory, which a thread keeps from job to job.
  struct Buffers {
    alignas(kCacheLine) std::array<uint8_t, Block::kStageSize> unshuffled;
    alignas(kCacheLine) std::array<uint8_t, 2 * kLargestPiece> strip;
    std::vector<Placement::Runs> runs;
  };

  Scatter(const Job& job, bool streaming, Buffers& buffers);
  Scatter(const Scatter&) = delete;
  Scatter& operator=(const Scatter&) = delete;
  ~Scatter();

  // Writes the selected bytes of `range`, which each lane's block must cover. `placement` belongs
  // to the first lane. Any other lanes' placements must continue it, as
  // `Placement::is_continued_by` defines.
  void write(const Placement& placement, std::span<const Block> lanes, Range range);

 private:
  size_t end_of_piece(const Placement& placement, std::span<const Block> lanes, Range left) const;
  const uint8_t* bytes_of(const Block& block, Range piece);
  void write_lane(const Placement& placement, const uint8_t* bytes, Range piece);
  void write_strip(const Placement& placement, std::span<const Block> lanes, Range piece);
  void copy(Rows rows) const;

  const Kernels& kernels_;
  bool out_is_zeroed_;
  bool streaming_;
  Buffers& buffers_;
};

}  // namespace fastchunk
