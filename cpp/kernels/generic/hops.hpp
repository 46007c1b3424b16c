// Copying short runs that lie at listed places in each row: points, columns, colour channels.
#pragma once

#include "kernels/generic/rows.hpp"

namespace fastchunk {
namespace {

// Rearranges several rows at a time with a single SIMD byte shuffle. There must be at least 32
// rows, both row strides must be at most 16 bytes, and the runs must leave no gaps in the
// destination. Returns the number of rows copied, and leaves the rest to the caller.
template <class Isa>
size_t look_up_rows(const Rows& rows, const Hop* hops, size_t count) {
  constexpr ptrdiff_t kLane = 16;
  const auto size = static_cast<ptrdiff_t>(rows.size);
  if (rows.count < 2 * kLane || rows.to_stride != size * static_cast<ptrdiff_t>(count) ||
      rows.to_stride > kLane || rows.from_stride > kLane) {
    return 0;
  }
  int64_t lowest = hops[0].to;
  for (size_t j = 0; j < count; ++j) lowest = hops[j].to < lowest ? hops[j].to : lowest;
  const ptrdiff_t together =
      kLane / (rows.to_stride > rows.from_stride ? rows.to_stride : rows.from_stride);
  typename Isa::Vector indices{};
  for (size_t j = 0; j < count; ++j) {
    if (hops[j].to - lowest + size > rows.to_stride) return 0;
    for (ptrdiff_t i = 0; i < together * size; ++i) {
      indices[i / size * rows.to_stride + hops[j].to - lowest + i % size] = static_cast<uint8_t>(
          i / size * rows.from_stride + hops[j].from - hops[0].from + i % size);
    }
  }
  // Loads and stores reach into later rows, so the last few rows are left to the caller.
  uint8_t* to = rows.to + (lowest - hops[0].to);
  const Rows groups{to,
                    together * rows.to_stride,
                    rows.from,
                    together * rows.from_stride,
                    (rows.count - kLane) / together,
                    0};
  each_row(groups, [=](uint8_t* group, const uint8_t* from) {
    const auto picked = Isa::pick(from, indices);
    __builtin_memcpy(group, &picked, kLane);
  });
  return groups.count * together;
}

template <class Isa>
void copy_hops(const Rows& all, const Hop* hops, size_t count) {
  constexpr size_t kFewHops = 8;
  const auto done = static_cast<ptrdiff_t>(look_up_rows<Isa>(all, hops, count));
  Rows rows = all;
  rows.to += done * rows.to_stride;
  rows.from += done * rows.from_stride;
  rows.count -= done;
  const Hop first = hops[0];
  if (count <= kFewHops && rows.count > count) {  // the longer loop goes inside
    for (size_t j = 0; j < count; ++j) {
      copy_rows<typename Isa::Vector>({rows.to + (hops[j].to - first.to), rows.to_stride,
                                       rows.from + (hops[j].from - first.from), rows.from_stride,
                                       rows.count, rows.size});
    }
    return;
  }
  const auto each_hop = [&](auto copy_run) {
    each_row(rows, [=](uint8_t* to, const uint8_t* from) {
#pragma GCC unroll 4
      for (size_t j = 0; j < count; ++j) {
        copy_run(to + (hops[j].to - first.to), from + (hops[j].from - first.from));
      }
    });
  };
  const auto each_value = [&]<class Value>(Value) {
    each_hop([](uint8_t* to, const uint8_t* from) { copy<Value>(to, from); });
  };
  const size_t size = rows.size;
  if (size == 1) return each_value(uint8_t{});
  if (size == 2) return each_value(uint16_t{});
  if (size == 4) return each_value(uint32_t{});
  if (size == 8) return each_value(uint64_t{});
  each_hop([=](uint8_t* to, const uint8_t* from) { copy_row<Vector16>(to, from, size); });
}

}  // namespace
}  // namespace fastchunk
