#include "codecs/lz4_stream.hpp"

#include <algorithm>
#include <array>

namespace fastchunk {
namespace {

constexpr size_t kReach = 64 * kKiB;
constexpr size_t kShortestMatch = 4;
constexpr size_t kLastLiterals = 5;    // a block ends with at least this many literals
constexpr size_t kLastMatchLead = 12;  // and its last match starts at least this far from the end

// Copies a match without writing past its end. Each memcpy doubles the repeated pattern, so its
// source and destination never overlap.
void copy_match(uint8_t* out, size_t offset, size_t length) {
  const uint8_t* from = out - offset;
  if (offset == 1) {
    std::memset(out, *from, length);
    return;
  }
  for (size_t done = 0; done < length;) {
    const size_t count = std::min(offset + done, length - done);
    std::memcpy(out + done, from, count);
    done += count;
  }
}

}  // namespace

size_t Lz4Stream::take_byte(Input& input) {
  if (stored_.size() == 0) {
    damaged("truncated: the LZ4 block stops after ", promised_, " of ", capacity_, " bytes");
  }
  return input.little<uint8_t>(stored_.begin++);
}

size_t Lz4Stream::take_length(Input& input, size_t nibble) {
  if (nibble != 15) return nibble;
  for (size_t length = nibble;; length += 255) {
    const size_t byte = take_byte(input);
    if (byte != 255) return length + byte;
    // A long match's length can be encoded in thousands of 255s, so skip them eight at a time.
    while (stored_.size() >= 8 && input.little<uint64_t>(stored_.begin) == UINT64_MAX) {
      stored_.begin += 8;
      length += 8 * 255;
    }
  }
}

void Lz4Stream::start_literals(Input& input) {
  token_ = take_byte(input);
  pending_ = take_length(input, token_ >> 4);
  if (pending_ > stored_.size()) {
    damaged("truncated: the LZ4 block stops after ", promised_ + stored_.size(), " of ", capacity_,
            " bytes");
  }
  promised_ += pending_;
  if (promised_ > capacity_) {
    damaged("the LZ4 block decodes to at least ", promised_, " bytes, expected ", capacity_);
  }
  step_ = Step::literals;
}

void Lz4Stream::start_match(Input& input, size_t history) {
  offset_ = take_byte(input);
  offset_ |= take_byte(input) << 8;
  pending_ = take_length(input, token_ & 15) + kShortestMatch;
  if (offset_ == 0 || offset_ > history) {
    damaged("the LZ4 match at byte ", promised_, " of ", capacity_, " has the invalid offset ",
            offset_);
  }
  const size_t least_size = promised_ + std::max(pending_ + kLastLiterals, kLastMatchLead);
  if (least_size > capacity_) {
    damaged("the LZ4 block decodes to at least ", least_size, " bytes, expected ", capacity_);
  }
  promised_ += pending_;
  step_ = Step::match;
}

size_t Lz4Stream::decode(Input& input, std::span<uint8_t> room, size_t history,
                         const Kernels& kernels) {
  uint8_t* out = room.data();
  uint8_t* const end = out + room.size();
  const uint8_t* const earliest = out - history;
  while (step_ != Step::finished) {
    if (step_ == Step::token) {
      // Request enough input for several sequences, so that a file's read buffer is refilled before
      // the inner loop runs out of input.
      const Bytes in = input.at_least(stored_.begin, std::min(stored_.size(), kKiB));
      Lz4Cursor cursor{in.data(), in.data() + std::min(in.size(), stored_.size()), out,
                       out + std::min<size_t>(end - out, capacity_ - promised_), earliest};
      kernels.decode_lz4(cursor);
      stored_.begin += cursor.in - in.data();
      promised_ += cursor.out - out;
      out = cursor.out;
      start_literals(input);
    }

    size_t count = std::min<size_t>(pending_, end - out);
    if (step_ == Step::match) {
      if (count != 0) copy_match(out, offset_, count);
    } else if (count != 0) {
      const Bytes in = input.at_least(stored_.begin, 1);
      count = std::min(count, in.size());
      kernels.copy_rows({out, 0, in.data(), 0, 1, count});
      stored_.begin += count;
    }
    out += count;
    pending_ -= count;

    if (pending_ != 0) {
      if (out == end) break;
    } else if (step_ == Step::match) {
      step_ = Step::token;
    } else if (stored_.size() == 0) {
      step_ = Step::finished;
    } else {
      start_match(input, out - earliest);
    }
  }
  return out - room.data();
}

void Lz4Stream::require_size(size_t expected) const {
  if (promised_ != expected) {
    damaged("the LZ4 block decodes to ", promised_, " bytes, expected ", expected);
  }
}

Lz4Window::Lz4Window(const Decoding& decoding)
    : size_(decoding.size),
      block_size_(tuning().block),
      direct_(decoding.direct != nullptr),
      buffer_(decoding.direct, direct_ ? size_ : 0) {
  if (!direct_) {
    const size_t capacity = std::min(size_, kReach + block_size_);
    buffer_ = {decoding.arena.take(capacity), capacity};
  }
}

std::span<uint8_t> Lz4Window::room(size_t most) {
  if (!direct_ && buffer_.size() - filled_ < std::min(block_size_ / 2 + 1, size_ - position_)) {
    history_ = std::min(history_, kReach);
    std::memmove(buffer_.data(), buffer_.data() + filled_ - history_, history_);
    filled_ = history_;
  }
  // Blocks stay short even when there is room for the whole chunk, so that Ctrl-C is noticed
  // between them.
  return buffer_.subspan(
      filled_, std::min({most, buffer_.size() - filled_, size_ - position_, 8 * block_size_}));
}

Block Lz4Window::commit(size_t count) {
  const Block block{{position_, position_ + count}, buffer_.data() + filled_};
  position_ += count;
  filled_ += count;
  history_ += count;
  return block;
}

Block Lz4Window::decode(Lz4Stream& stream, Decoding& decoding) {
  const std::span<uint8_t> out = room();
  return commit(stream.decode(decoding.input, out, history_, decoding.kernels));
}

void Lz4Window::seek(size_t position) {
  position_ = position;
  filled_ = direct_ ? position : 0;
  history_ = 0;
}

void decode_lz4(Bytes stored, std::span<uint8_t> out, const Kernels& kernels) {
  Input input(stored);
  Lz4Stream stream({0, stored.size()}, out.size());
  stream.decode(input, out, 0, kernels);
  stream.require_size(out.size());
}

// liblz4 encodes a constant block as one literal, then a match at offset 1 whose length is extended
// by bytes of 255, and then five final literals.
std::optional<uint8_t> lz4_constant(Bytes stored, size_t size) {
  constexpr size_t kWithoutExtension = 1 + 15 + kShortestMatch + kLastLiterals;
  if (size < kWithoutExtension) return std::nullopt;
  const size_t extension = size - kWithoutExtension;
  if (stored.size() != 4 + extension / 255 + 7) return std::nullopt;
  const uint8_t value = stored[1];
  const std::array<uint8_t, 4> head{0x1F, value, 1, 0};
  const std::array<uint8_t, 7> tail{
      static_cast<uint8_t>(extension % 255), 0x50, value, value, value, value, value};
  uint8_t common_bits = 255;
  for (const uint8_t byte : stored.subspan(head.size(), extension / 255)) common_bits &= byte;
  if (common_bits != 255 || !std::ranges::equal(stored.first(head.size()), head) ||
      !std::ranges::equal(stored.last(tail.size()), tail)) {
    return std::nullopt;
  }
  return value;
}

}  // namespace fastchunk
