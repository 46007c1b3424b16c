// LZF, as h5py's filter 32000 stores it: runs of literals and matches, with no header.
#include <algorithm>

#include "codecs/whole.hpp"

namespace fastchunk {
namespace {

constexpr size_t kLongestRun = 32;
constexpr size_t kLongestMatch = 264;
constexpr size_t kStep = 16;

// Copies a match, and may write up to kStep bytes past its end.
void copy_match_past(uint8_t* out, size_t offset, size_t length) {
  size_t done = 0;
  if (offset == 1) {
    for (const uint8_t value = out[-1]; done < length; done += kStep) {
      std::memset(out + done, value, kStep);
    }
    return;
  }
  // Each step writes kStep bytes, of which only the first `offset` are sure to be correct. The
  // pattern then appears twice in a row, so an offset below kStep can be doubled for the next step.
  while (done < length) {
    std::memmove(out + done, out + done - offset, kStep);
    done += std::min(offset, kStep);
    if (offset < kStep) offset *= 2;
  }
}

std::optional<size_t> decode(Bytes stored, std::span<uint8_t> room) {
  const uint8_t* in = stored.data();
  const uint8_t* const in_end = in + stored.size();
  uint8_t* out = room.data();
  uint8_t* const out_end = out + room.size();
  while (in != in_end) {
    const auto in_left = static_cast<size_t>(in_end - in);
    const auto out_left = static_cast<size_t>(out_end - out);
    const bool has_margins = in_left > kLongestRun && out_left >= kLongestMatch + kStep;
    const size_t control = *in++;
    if (control < kLongestRun) {
      const size_t length = control + 1;
      if (has_margins) [[likely]] {
        std::memcpy(out, in, kLongestRun);
      } else {
        if (length >= in_left) damaged("truncated: the stream stops inside its literals");
        if (length > out_left) return std::nullopt;
        std::memcpy(out, in, length);
      }
      in += length;
      out += length;
      continue;
    }
    const bool goes_on = control >> 5 == 7;
    if (in_left < (goes_on ? 3 : 2)) damaged("truncated: the stream stops inside a match");
    const size_t length = (control >> 5) + 2 + (goes_on ? *in++ : 0);
    const size_t offset = ((control & 31) << 8 | *in++) + 1;
    if (offset > static_cast<size_t>(out - room.data())) {
      damaged("the match at byte ", out - room.data(), " has the invalid offset ", offset);
    }
    if (!has_margins) [[unlikely]] {
      if (length > out_left) return std::nullopt;
      for (size_t i = 0; i < length; ++i) out[i] = (out - offset)[i];
    } else if (length <= std::min(offset, kStep)) [[likely]] {
      std::memmove(out, out - offset, kStep);
    } else {
      copy_match_past(out, offset, length);
    }
    out += length;
  }
  return out - room.data();
}

}  // namespace

extern const Format kLzf{
    .name = "lzf",
    .open = open_as<WholeDecoder<decode, kLongestMatch / 3>>,
    .cost = 4,
};

}  // namespace fastchunk
