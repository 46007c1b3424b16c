// The LZ4 inner loop. It copies whole vectors, which may overrun the end of a literal run or match,
// so it runs only while both buffers have a margin left. Lz4Stream decodes the rest and reports all
// errors.
#pragma once

#include "kernels/generic/vector.hpp"
#include "kernels/kernels.hpp"

namespace fastchunk {
namespace {

// Lookup tables for filling a vector with a repeating pattern. A period of up to 16 bytes is
// repeated across the vector. For a longer period, the vector holds one period, followed by bytes
// that the next store overwrites.
struct Repeats {
  alignas(64) uint8_t indices[17][64]{};  // row `period` holds i % period
  uint8_t whole_periods[65]{};            // bytes of the vector that hold whole periods

  explicit constexpr Repeats(size_t width) {
    for (size_t period = 1; period <= width; ++period) {
      whole_periods[period] = static_cast<uint8_t>(period <= 16 ? width - width % period : period);
      for (size_t i = 0; period <= 16 && i < width; ++i) {
        indices[period][i] = static_cast<uint8_t>(i % period);
      }
    }
  }
};

// Copies `size` bytes, and may write up to two vectors past them. `from` must be at least one
// vector away from `to`.
template <class Vector, bool FromMemory = false>
[[gnu::always_inline]] inline void copy_past(uint8_t* to, const uint8_t* from, size_t size) {
  size_t done = 0;
  do {
    if (FromMemory) prefetch(from + done, kReadAhead);
    copy<Vector>(to + done, from + done);
    copy<Vector>(to + done + sizeof(Vector), from + done + sizeof(Vector));
    done += 2 * sizeof(Vector);
  } while (done < size);
}

// Copies a match of any length and offset, and may write up to two vectors past its end.
template <class Isa>
[[gnu::always_inline]] inline void copy_match(uint8_t* out, size_t offset, size_t length) {
  using Vector = typename Isa::Vector;
  static constexpr Repeats kRepeats(sizeof(Vector));
  if (offset > sizeof(Vector)) {
    copy_past<Vector>(out, out - offset, length);
    return;
  }
  // A match with a short offset repeats a pattern. The pattern is built once in a register, because
  // reloading bytes that were just stored would stall store forwarding.
  const Vector pattern = offset <= 16
                             ? Isa::pick(out - offset, load<Vector>(kRepeats.indices[offset]))
                             : load<Vector>(out - offset);
  const size_t step = kRepeats.whole_periods[offset];
  size_t done = 0;
  do {
    store(out + done, pattern);
    store(out + done + step, pattern);
    done += 2 * step;
  } while (done < length);
}

// Adds a length's extension bytes to `length`. Returns false if it reaches `limit` before the last.
[[gnu::always_inline]] inline bool extend(size_t& length, const uint8_t*& in,
                                          const uint8_t* limit) {
  size_t byte = 0;
  do {
    if (in >= limit) [[unlikely]]
      return false;
    byte = *in++;
    length += byte;
  } while (byte == 255);
  return true;
}

// Decodes sequences until the output reaches `pause`, and returns false if it had to stop earlier.
// Offsets are checked against the history only with `NearStart`. Without it, the caller must ensure
// that the history is long enough for any offset.
template <class Isa, bool NearStart>
[[gnu::always_inline]] inline bool decode_until(Lz4Cursor& cursor, const uint8_t* in_limit,
                                                const uint8_t* out_limit, const uint8_t* pause) {
  using Vector = typename Isa::Vector;
  const uint8_t* const history = cursor.history;
  const uint8_t* in = cursor.in;
  uint8_t* out = cursor.out;

  // The bottleneck is the dependency chain from one token to the next, so each token is loaded as
  // soon as its address is known. `in` and `out` advance only by whole sequences, so `break` leaves
  // the current sequence for the caller to decode.
  size_t token = *in;
  while (in < in_limit && out < pause) {
    prefetch(in, kReadAhead);
    size_t literals = token >> 4;
    size_t length = (token & 15) + 4;
    size_t offset = 0;
    const uint8_t* next = nullptr;
    if (literals != 15) [[likely]] {
      token = in[literals + 3];
      offset = load<uint16_t>(in + literals + 1);
      next = in + literals + 3;
      copy<Vector16>(out, in + 1);
    } else {
      const uint8_t* from = in + 1;
      if (!extend(literals, from, in_limit) || literals > static_cast<size_t>(in_limit - from) ||
          literals > static_cast<size_t>(out_limit - out)) [[unlikely]] {
        break;
      }
      next = from + literals + 2;
      token = *next;
      offset = load<uint16_t>(next - 2);
      copy_past<Vector, true>(out, from, literals);
    }

    uint8_t* const match = out + literals;
    if (NearStart && offset > static_cast<size_t>(match - history)) [[unlikely]]
      break;
    if (length <= 16 && offset >= length) [[likely]] {
      copy<Vector16>(match, match - offset);
    } else {
      // The first extension byte of the length is added without a branch, because it is hard to
      // predict whether there is one.
      const size_t goes_on = length == 19 ? 1 : 0;
      const size_t more = token & -goes_on;
      length += more;
      next += goes_on;
      if (more == 255 && !extend(length, next, in_limit)) [[unlikely]]
        break;
      if (offset == 0 || static_cast<ptrdiff_t>(length) > out_limit - match) [[unlikely]]
        break;
      token = *next;
      copy_match<Isa>(match, offset, length);
    }
    in = next;
    out = match + length;
  }
  cursor.in = in;
  cursor.out = out;
  return out >= pause;
}

template <class Isa>
void decode_lz4(Lz4Cursor& cursor) {
  // The margin holds 14 literals and an 18-byte match, which are copied without further checks, and
  // the longest overrun.
  constexpr ptrdiff_t kMargin = 32 + 2 * sizeof(typename Isa::Vector);
  constexpr ptrdiff_t kReach = UINT16_MAX;
  if (cursor.in_end - cursor.in <= kMargin || cursor.out_end - cursor.out <= kMargin) return;
  const uint8_t* const in_limit = cursor.in_end - kMargin;
  const uint8_t* const out_limit = cursor.out_end - kMargin;
  const uint8_t* const pause =
      out_limit - cursor.history > kReach ? cursor.history + kReach : out_limit;
  if (decode_until<Isa, true>(cursor, in_limit, out_limit, pause)) {
    decode_until<Isa, false>(cursor, in_limit, out_limit, out_limit);
  }
}

}  // namespace
}  // namespace fastchunk
