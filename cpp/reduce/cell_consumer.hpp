#pragma once

#include "codecs/block.hpp"
#include "reduce/adder.hpp"

namespace fastchunk {

// Finds the slot and the weight of each selected number in a block, while that is in the cache.
class CellConsumer final : public Consumer {
 public:
  CellConsumer(const Reduction& reduction, const Kernels& kernels);

  void start_cell(const Cell& cell, const Grid& grid, Partial& partial);
  void start_job() override { partial_->clear(cell_->slots); }
  void start_chunk(Position position) override;
  void take(const Placement& placement, const Block& block, Range range) override;

 private:
  // Offsets in elements, which are evenly spaced or else listed.
  struct Line {
    int64_t step = 0;
    const int64_t* listed = nullptr;

    int64_t operator[](int64_t i) const {
      return (listed != nullptr ? listed[i] - listed[0] : i) * step;
    }
    bool is_constant() const { return step == 0; }
  };

  // Where a number is in its chunk, in the partial totals and in the weights.
  struct Place {
    int64_t offset = 0;
    int64_t slot = 0;
    int64_t weight = 0;
  };

  // A loop over one axis of the chunk, or over several that continue each other.
  struct Level {
    int64_t count = 1;
    Line offsets{1};
    Line slots{};
    Line weights{};
    int64_t inner = 1;  // the extent in the chunk of one of its turns

    bool is_even() const;
    Place at(Place start, int64_t i) const;
    // Returns how many turns start before `offset`.
    int64_t count_before(int64_t offset) const;
  };

  void add_level(Level level);
  void add_range(const Placement& placement, const Block& block, Range range, size_t most);
  void add_piece(const uint8_t* numbers, Range piece, int64_t constant_count);
  void walk(size_t depth, Place place, uint64_t times);
  void add_row(Place place, uint64_t times);
  const uint8_t* number_at(int64_t offset) const;
  size_t finish_split_number(const Block& block, Range range);

  const Reduction& reduction_;
  const Kernels& kernels_;
  size_t size_;  // of a number
  Adder adder_;
  const Cell* cell_ = nullptr;
  const Grid* grid_ = nullptr;
  Partial* partial_ = nullptr;

  std::vector<Level> levels_;  // the innermost first
  Place first_;

  // The piece that is being added, in elements. If it is constant, it may be of any length, and
  // `numbers_` has only `constant_count_` of them.
  const uint8_t* numbers_ = nullptr;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  int64_t constant_count_ = 0;

  std::array<uint8_t, 8> split_{};  // A block may end in the middle of a number.
  std::array<uint64_t, Adder::kMostNumbers> gathered_;
  alignas(kCacheLine) std::array<uint8_t, Block::kStageSize> unshuffled_;
};

}  // namespace fastchunk
