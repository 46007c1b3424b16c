// Moves blocks to the destination, a piece at a time through the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "read/job.hpp"

namespace fastchunk {

// Short rows make slow writes, since the cache lines at their ends must be read from memory. So
// chunks that lie side by side are written together, as the lanes of one strip with long rows.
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

  // Writes what is selected of `range`, which each lane's block must cover. `placement` is the
  // first lane's; if there are more, it must be continued by theirs.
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
