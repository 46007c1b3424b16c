// Collects a chunk's elements from the caller's array. This is the reverse of a read's scatter.
#pragma once

#include <optional>

#include "codecs/conversion.hpp"
#include "codecs/packing.hpp"
#include "geometry/placement.hpp"

namespace fastchunk {

// The ranges in the public methods count bytes of stored elements, after the conversion.
class Gather final : public Supply {
 public:
  // The placement's offsets count bytes of the caller's elements, before the conversion.
  Gather(const Placement& placement, const Conversion& conversion, Arena& arena,
         const Kernels& kernels);

  // `view` requires a placement that selects the whole chunk.
  const uint8_t* view(Range range, uint8_t* room) override;
  void lend(Arena& arena, const std::function<void(Supply&)>& use) override;
  // Writes the selected elements to their offsets in `chunk`, and leaves the other bytes unchanged.
  void overlay(uint8_t* chunk);

 private:
  // Both take a range of the placement's offsets. The first byte of that range goes to `to[0]`.
  void collect(Range range, uint8_t* to) const;
  void convert(Range range, uint8_t* to);

  const Placement& placement_;
  const Conversion& conversion_;
  const Kernels& kernels_;
  std::optional<Converter> converter_;
  size_t from_size_ = 1;
  size_t to_size_ = 1;
  size_t batch_ = 0;  // elements that are converted at a time
  uint8_t* collected_ = nullptr;
  uint8_t* converted_ = nullptr;
};

}  // namespace fastchunk
