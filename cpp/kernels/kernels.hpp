// The inner loops, as one table for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace fastchunk {

struct Lz4Cursor {
  const uint8_t* in;  // at a token
  const uint8_t* in_end;
  uint8_t* out;
  uint8_t* out_end;
  const uint8_t* history;  // the earliest byte that a match may copy
};

// `count` rows of `size` bytes.
struct Rows {
  uint8_t* to;
  ptrdiff_t to_stride;
  const uint8_t* from;
  ptrdiff_t from_stride;
  size_t count;
  size_t size;
};

// The offsets of one run within a row, in the source and in the destination.
struct Hop {
  int64_t from;
  int64_t to;
};

// The types of numbers, with NumPy's abbreviations.
enum class Number : uint8_t { b1, i1, i2, i4, i8, u1, u2, u4, u8, f2, f4, f8 };

// An operation on each number. Only in a cast may `to` differ from `from`. A float16 is cast only
// to float32, and only from float32 or float64. A boolean is only ever the result of a cast.
struct Arithmetic {
  enum class Kind : uint8_t {
    cast,      // as in C, and so in NumPy
    saturate,  // casts floats; out-of-range values are clamped, or become infinite in float32
    clamp,     // limits integers to the range from `first` to `second`
    replace,   // replaces `first` with `second`
    add,       // this and the next two apply to floats, with `first` as the operand
    multiply,
    divide,
    running_sum,  // a cumulative sum that starts from `first`
    unpack,  // casts to a float, replaces `first` with `second`, multiplies and adds, in one pass
  };

  Kind kind;
  Number from;
  Number to;
  uint64_t first = 0;  // these two hold the bytes of a number of type `from`
  uint64_t second = 0;
  uint64_t scale = 0;  // In `unpack`, all four hold the bytes of a number of type `to`.
  uint64_t offset = 0;
};

// What a reduction keeps for each element of its result. Unless noted, it is one float64.
enum class Statistic : uint8_t {
  exact_sum,    // of integers, in 64 bits that wrap
  sum,          // of floats
  missing,      // the number of NaNs
  weight,       // the sum of the weights of the values that count
  spread,       // four planes: the weight, a shift, and the sums of (x - shift) and of its square
  least,        // in the values' own type, as is the next
  greatest,     //
  bins,         // a plane of uint64 for each bin between the edges
  occurrences,  // a plane of uint64 for each bit pattern of an 8-bit or a 16-bit integer
};

// Adds `rows` rows of `count` numbers to their totals. Strides are in elements.
struct Tally {
  Statistic statistic;
  Number type;
  bool skips_nan = false;
  const uint8_t* from = nullptr;
  ptrdiff_t from_stride = 0;
  size_t rows = 1;
  size_t count = 0;

  uint8_t* totals = nullptr;
  ptrdiff_t totals_stride = 0;
  size_t plane = 0;        // the distance between the planes of the totals
  bool folds_row = false;  // If true, a row goes to one total. Otherwise each number has its own.

  // The weights are float64. For an exact sum they are int64, as the numbers then are, or a mask of
  // bytes. With `is_mask`, a number whose weight is 0 does not count even if it is NaN.
  const uint8_t* weights = nullptr;
  ptrdiff_t weights_stride = 0;
  bool weights_vary = false;  // along a row
  bool is_mask = false;
  uint64_t times = 1;  // how often each number counts; it must be 1 if the weights vary

  const double* edges = nullptr;
  size_t bins = 0;
};

struct Kernels {
  const char* name;

  // Decodes sequences, and stops before the first that is invalid or comes near the end of either
  // buffer. Reads [in, in_end) and [history, out_end), and may write anywhere in [out, out_end).
  void (*decode_lz4)(Lz4Cursor& cursor);

  // out[i * element_size + j] = planes[j][i], for i below `count`.
  void (*unshuffle_bytes)(const uint8_t* const* planes, size_t element_size, size_t count,
                          uint8_t* out);

  // Bit b of out[i] = bit i of row b, for eight rows of `row_size` bytes.
  void (*unshuffle_bits)(const uint8_t* rows, size_t row_stride, size_t row_size, uint8_t* out);

  // These are the inverses of the two above. The planes lie `stride` bytes apart.
  void (*shuffle_bytes)(const uint8_t* from, size_t element_size, size_t count, uint8_t* planes,
                        size_t stride);
  void (*shuffle_bits)(const uint8_t* from, size_t row_size, uint8_t* rows, size_t row_stride);

  // Both copy rows, and never write outside them. `stream_rows` uses non-temporal stores where it
  // can, for a destination that is not in cache and should stay out of it. Other threads are sure
  // to see those stores only after `finish_streaming`.
  void (*copy_rows)(const Rows& rows);
  void (*stream_rows)(const Rows& rows);
  void (*finish_streaming)();
  // Works like `copy_rows`, for a source that is not in cache.
  void (*fetch_rows)(const Rows& rows);

  // Copies a run of `rows.size` bytes for each hop in each row. `rows` points at the first hop's
  // run.
  void (*copy_hops)(const Rows& rows, const Hop* hops, size_t count);

  // Applies `step` to `count` numbers. `total` carries a running sum from call to call.
  void (*calculate)(const Arithmetic& step, const uint8_t* from, size_t count, uint8_t* to,
                    uint64_t& total);

  // The order of the additions depends on the Tally's sizes alone, and not on its addresses.
  void (*tally)(const Tally& tally);
  bool (*has_nan)(Number type, const uint8_t* from, size_t count);

  // Reverses each `unit` (2, 4 or 8) bytes.
  void (*swap_bytes)(const uint8_t* from, size_t size, size_t unit, uint8_t* to);

  uint32_t (*crc32c)(const uint8_t* data, size_t size);
};

// Returns the tables that this CPU can run, slowest first.
std::span<const Kernels* const> supported_kernels();

// Returns the table that FASTCHUNK_ISA names, or else the fastest. Throws std::invalid_argument if
// this CPU has no table of that name.
const Kernels& selected_kernels();

extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kNeonKernels;

uint32_t portable_crc32c(const uint8_t* data, size_t size);

}  // namespace fastchunk
