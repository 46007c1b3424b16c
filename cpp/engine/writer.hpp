// Moves blocks to the destination, a piece at a time through the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "engine/placement.hpp"

namespace fastchunk {

// Short rows make slow writes, since the cache lines at their ends must be read from memory. So
// chunks that lie side by side are written together, as the lanes of one strip with long rows.
class Writer {
 public:
  // Staging memory, which a thread keeps from job to job.
  struct Buffers {
    alignas(kCacheLine) std::array<uint8_t, Block::kStageSize> unshuffled;
    alignas(kCacheLine) std::array<uint8_t, kLargestPiece> reordered;
    alignas(kCacheLine) std::array<uint8_t, 2 * kLargestPiece> strip;
    std::vector<Placement::Runs> runs;
  };

  Writer(const Job& job, bool streaming, Buffers& buffers);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Writes what is selected of `range`, which each lane's block must cover. `placement` is the
  // first lane's; if there are more, it must not select anything twice.
  void write(const Placement& placement, std::span<const Block> lanes, Range range);

 private:
  size_t piece_size(std::span<const Block> lanes) const;
  size_t end_of_piece(const Placement& placement, size_t begin, size_t end) const;
  const uint8_t* bytes_of(const Block& block, Range piece);
  void write_lane(const Placement& placement, const uint8_t* bytes, Range piece, size_t shift);
  void write_strip(const Placement& placement, std::span<const Block> lanes, Range piece);
  void write_partial_element(const Placement& placement, std::span<const Block> lanes, Range piece);
  void copy(Rows rows) const;

  const Job& job_;
  const Kernels& kernels_;
  bool streaming_;
  Buffers& buffers_;
  size_t swap_unit_ = 0;  // set if the byte order merely reverses units of this size
};

}  // namespace fastchunk
