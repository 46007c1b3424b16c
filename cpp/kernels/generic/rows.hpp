// Kernels that copy rows. They never write past a row's end, because the next byte may belong to
// the user or to another thread. A row that is not a whole number of vectors therefore ends with a
// store that overlaps the previous one.
#pragma once

#include "kernels/generic/vector.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {
namespace {

constexpr size_t kLine = 64;

// Copies `size` bytes as two values that may overlap. Requires sizeof(Value) <= size <= 2 *
// sizeof(Value).
template <class Value>
[[gnu::always_inline]] inline void copy_ends(uint8_t* to, const uint8_t* from, size_t size) {
  copy<Value>(to, from);
  copy<Value>(to + size - sizeof(Value), from + size - sizeof(Value));
}

template <class Vector>
[[gnu::always_inline]] inline void copy_row(uint8_t* to, const uint8_t* from, size_t size) {
  if (size >= sizeof(Vector)) {
    for (size_t i = 0; i + sizeof(Vector) < size; i += sizeof(Vector)) {
      copy<Vector>(to + i, from + i);
      asm("");  // or compilers replace the loop with a call to memcpy
    }
    copy<Vector>(to + size - sizeof(Vector), from + size - sizeof(Vector));
  } else if (size >= 32) {
    copy_ends<Vector16>(to, from, 32);
    copy_ends<Vector16>(to + size - 32, from + size - 32, 32);
  } else if (size >= 16) {
    copy_ends<Vector16>(to, from, size);
  } else if (size >= 8) {
    copy_ends<uint64_t>(to, from, size);
  } else if (size >= 4) {
    copy_ends<uint32_t>(to, from, size);
  } else if (size >= 2) {
    copy_ends<uint16_t>(to, from, size);
  } else if (size == 1) {
    *to = *from;
  }
}

// Copies a long row with memcpy, whose microcoded copy is faster than a loop. The exception is a
// destination that is 1 to 63 bytes ahead of the source, modulo the page size. memcpy is then
// twenty times slower on Zen 3, so the loop is used.
template <class Vector>
void copy_long_row(uint8_t* to, const uint8_t* from, size_t size) {
  if ((reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from) - 1) % 4096 < 63) {
    copy_row<Vector>(to, from, size);
  } else {
    __builtin_memcpy(to, from, size);
  }
}

template <class CopyRow>
[[gnu::always_inline]] inline void each_row(const Rows rows, const CopyRow& copy_one) {
  for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(rows.count); ++i) {
    copy_one(rows.to + i * rows.to_stride, rows.from + i * rows.from_stride);
  }
}

template <class Value>
void copy_values(const Rows& rows) {
  each_row(rows, [](uint8_t* to, const uint8_t* from) { copy<Value>(to, from); });
}

template <class Vector>
void copy_rows(const Rows& rows) {
  const size_t size = rows.size;
  if (size == 1) {
    copy_values<uint8_t>(rows);
  } else if (size == 2) {
    copy_values<uint16_t>(rows);
  } else if (size == 4) {
    copy_values<uint32_t>(rows);
  } else if (size == 8) {
    copy_values<uint64_t>(rows);
  } else if (size >= 4096) {
    each_row(rows,
             [=](uint8_t* to, const uint8_t* from) { copy_long_row<Vector>(to, from, size); });
  } else {
    each_row(rows, [=](uint8_t* to, const uint8_t* from) { copy_row<Vector>(to, from, size); });
  }
}

// Copies rows like `copy_rows`, but prefetches later rows of the source, because the CPU's own
// prefetcher cannot tell where the next row starts. A single row, or rows that are very short or
// very long, are copied without prefetching.
template <class Vector>
void fetch_rows(const Rows& rows) {
  constexpr size_t kBytesAhead = 2048;
  const size_t size = rows.size;
  if (size < kLine / 4 || size > 2 * kBytesAhead || rows.count == 1) return copy_rows<Vector>(rows);
  const ptrdiff_t ahead =
      static_cast<ptrdiff_t>(kBytesAhead / (size + kLine) + 1) * rows.from_stride;
  each_row(rows, [=](uint8_t* to, const uint8_t* from) {
    for (size_t i = 0; i < size + kLine; i += kLine) {
      prefetch(from, ahead + static_cast<ptrdiff_t>(i));
    }
    copy_row<Vector>(to, from, size);
  });
}

// Copies rows with non-temporal stores for whole cache lines, which avoids reading those lines
// first. The partial lines at a row's ends must be read, which would stall every later store, so
// they are prefetched several rows ahead. Rows under half a line go to `copy_rows` instead.
template <class Isa>
void stream_rows(const Rows& rows) {
  using Vector = typename Isa::Vector;
  constexpr ptrdiff_t kRowsAhead = 8;  // enough to cover the memory latency
  const size_t size = rows.size;
  if (size < kLine / 2) {
    copy_rows<Vector>(rows);
    return;
  }
  const ptrdiff_t ahead = rows.count > 1 ? kRowsAhead * rows.to_stride : 0;
  each_row(rows, [=](uint8_t* to, const uint8_t* from) {
    const auto start = reinterpret_cast<uintptr_t>(to);
    if ((start + ahead) % kLine != 0) prefetch<true>(to, ahead);
    if ((start + ahead + size) % kLine != 0) prefetch<true>(to + size, ahead);
    const size_t to_next_line = -start % kLine;
    size_t done = to_next_line < size ? to_next_line : size;
    copy_row<Vector>(to, from, done);
    for (; done + kLine <= size; done += kLine) {
      for (size_t i = 0; i < kLine; i += sizeof(Vector)) {
        Isa::stream(to + done + i, load<Vector>(from + done + i));
      }
    }
    copy_row<Vector>(to + done, from + done, size - done);
  });
}

}  // namespace
}  // namespace fastchunk
