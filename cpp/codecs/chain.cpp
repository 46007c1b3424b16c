#include "codecs/chain.hpp"

#include <algorithm>
#include <stdexcept>

#include "codecs/raw.hpp"

namespace fastchunk {

extern const Format kZlib;
extern const Format kZstd;

namespace {

bool is_applied(size_t step, uint32_t skipped) { return (skipped >> step & 1) == 0; }

// Returns the most bytes that a compressor stores for `size` bytes. The format is null for "auto".
size_t most_stored(const Format* format, size_t size) {
  // The result is capped at this size, which is too large to allocate but small enough that sums of
  // such sizes do not overflow.
  constexpr size_t kLargest = SIZE_MAX / 4;
  const size_t factor = format != nullptr ? format->most_expansion : 1;
  // Ordinary blocks and headers add far less than this to data that does not shrink.
  const size_t slack = size / 4 + 64 * kKiB;
  return std::min(saturating_product(size, factor), kLargest - slack) + slack;
}

// Returns the size of a chunk of `expected` decoded bytes after the first `count` steps have
// encoded it. After a compressor, that is only an upper bound.
Expected after_steps(Chain chain, uint32_t skipped, size_t count, Expected expected) {
  for (size_t i = 0; i < count; ++i) {
    const Format* format = chain[i].format;
    if (!is_applied(i, skipped)) continue;
    if (format != nullptr && format->overhead) {
      expected.size += *format->overhead;
    } else {
      expected = {most_stored(format, expected.size), false};
    }
  }
  return expected;
}

std::optional<size_t> size_stated_by(const Format& format, Input& input, const Options& options) {
  return format.stated_size != nullptr ? format.stated_size(input, options) : std::nullopt;
}

// Returns the format that the chunk looks like, or null. A format whose `recognises` test passes is
// preferred to one that passes only `resembles`.
const Format* likely_format(Input& input) {
  for (const auto test : {&Format::recognises, &Format::resembles}) {
    for (const Format* format : all_formats()) {
      if (format->*test != nullptr && (format->*test)(input)) return format;
    }
  }
  return nullptr;
}

// Rethrows the failure, and adds the format's name if the failure reports a corrupt chunk. Formats
// are often mixed up, so if the chunk looks like another format, the message names that one too.
[[noreturn]] void blame(Failure failure, const Format* format, Input input) {
  if (format == nullptr || failure.kind != Failure::Kind::damaged) throw std::move(failure);
  failure.message = concatenate(format->name, ": ", failure.message);
  const auto fits = format->recognises != nullptr ? format->recognises : format->resembles;
  if (fits == nullptr || !fits(input)) {
    const Format* likely = likely_format(input);
    if (likely != nullptr) failure.message += concatenate("; it looks like ", likely->name);
  }
  throw std::move(failure);
}

}  // namespace

const Format* format_named(std::string_view name) {
  std::string known = "auto";
  if (name == known) return nullptr;
  for (const Format* format : all_formats()) {
    if (format->name == name) return format;
    known += concatenate(", ", format->name);
  }
  throw std::invalid_argument(concatenate("unknown codec '", name, "'; the names are ", known));
}

bool may_be_divisible(Chain chain) {
  return chain.empty() ||
         (chain.size() == 1 && (chain[0].format == nullptr || chain[0].format->divisible));
}

bool is_divisible(Chain chain, Input input, size_t size) {
  const bool is_auto = chain.size() == 1 && chain[0].format == nullptr;
  return is_auto ? recognise(input, size).divisible : may_be_divisible(chain);
}

bool is_uncompressed(Chain chain) {
  return std::ranges::all_of(chain, [](const Step& step) { return step.format == &kRaw; });
}

size_t decoding_cost(Chain chain) {
  size_t cost = 1;
  for (const Step& step : chain) {
    // The cost of a Blosc step is that of its inner compressor.
    const auto inner = step.options.compressor;
    const Format* format = inner == Options::Compressor::zstd   ? &kZstd
                           : inner == Options::Compressor::zlib ? &kZlib
                                                                : step.format;
    cost = std::max(cost, format != nullptr ? format->cost : 1);
  }
  return cost;
}

bool can_encode(Chain chain) {
  return std::ranges::all_of(chain, [](const Step& step) {
    return step.format != nullptr && step.format->encode != nullptr;
  });
}

Bytes encode_chain(Chain chain, Supply& supply, size_t size, Arena& arena, const Kernels& kernels,
                   Threads threads) {
  const Step first = chain.empty() ? Step{&kRaw, {}} : chain[0];
  const Bytes stored = first.format->encode({supply, size, first.options, arena, kernels, threads});
  if (chain.size() <= 1) return stored;
  MemorySupply between(stored.data());
  return encode_chain(chain.subspan(1), between, stored.size(), arena, kernels, threads);
}

std::optional<size_t> stated_size(Chain chain, Input input) {
  std::optional<size_t> size = input.size();
  bool visible = true;  // True while `input` holds the bytes that the step would decode.
  for (auto step = chain.rbegin(); step != chain.rend() && size; ++step) {
    const Format* format = step->format;
    try {
      if (format != nullptr && format->overhead) {
        const size_t overhead = std::min(*format->overhead, *size);
        *size -= overhead;
        // A checksum adds bytes but leaves the data readable. A step that adds none may reorder it.
        visible = visible && overhead != 0;
        if (visible) input = input.part(step->options.checksum_first ? overhead : 0, *size);
      } else if (visible) {
        if (format == nullptr) format = &recognise(input, std::nullopt);
        size = size_stated_by(*format, input, step->options);
        visible = false;
      } else {
        size.reset();
      }
    } catch (const Failure& failure) {
      blame(failure, format, input);
    }
  }
  return size;
}

ChunkReader::ChunkReader(Chain chain, uint32_t skipped, Input input, Expected expected,
                         uint8_t* direct, Arena& arena, const Kernels& kernels)
    : input_(input) {
  size_t first = 0;
  while (first < chain.size() && !is_applied(first, skipped)) ++first;
  for (size_t i = chain.size(); i-- > first + 1;) {
    if (!is_applied(i, skipped)) continue;
    Expected between = after_steps(chain, skipped, i, expected);
    // Raise the upper bound to at least the input's size. The bound is there to stop a small chunk
    // from causing a huge allocation, and a step whose output is no larger than its input, such as
    // a checksum, cannot cause one.
    if (!between.exact) between.size = std::max(between.size, input.size());
    open(chain[i], {input, {}, between.size, nullptr, arena, kernels}, between.exact);
    input = Input(read_all(arena, kernels));
  }
  open(first < chain.size() ? chain[first] : Step{&kRaw, {}},
       {input, {}, expected.size, direct, arena, kernels}, expected.exact);
}

void ChunkReader::open(const Step& step, Decoding decoding, bool exact) {
  input_ = decoding.input;
  format_ = step.format;
  position_ = 0;
  try {
    if (format_ == nullptr) {
      format_ = &recognise(decoding.input, exact ? std::optional(decoding.size) : std::nullopt);
    }
    const auto stated = size_stated_by(*format_, decoding.input, step.options);
    if (stated && (exact ? *stated != decoding.size : *stated > decoding.size)) {
      damaged("decodes to ", *stated, " bytes, expected ", exact ? "" : "at most ", decoding.size);
    }
    decoding.options = step.options;
    decoding.size = stated.value_or(decoding.size);
    expected_ = {decoding.size, exact || stated};
    decoder_ = format_->open(decoding);
    exhausted_ = !unfinished() && (decoding.size == 0 || !stated);
    if (exhausted_) check_size();
  } catch (const Failure& failure) {
    blame(failure, format_, input_);
  }
}

Block ChunkReader::next(Range wanted) {
  try {
    const Block block = decoder_->next({wanted.begin, std::min(wanted.end, expected_.size)});
    position_ = block.range.end;
    exhausted_ = !unfinished() && (position_ == expected_.size || !decoder_->can_go_on());
    if (exhausted_) check_size();
    return block;
  } catch (const Failure& failure) {
    blame(failure, format_, input_);
  }
}

void ChunkReader::check_size() const {
  if (expected_.exact && position_ != expected_.size) {
    damaged("decodes to ", position_, " bytes, expected ", expected_.size);
  }
}

// If the chunk is a single plain block, such as checksummed data, it is returned without a copy.
Bytes ChunkReader::read_all(Arena& arena, const Kernels& kernels) {
  uint8_t* whole = nullptr;
  while (!exhausted_) {
    const Block block = next({position_, expected_.size});
    if (whole == nullptr && exhausted_ && block.form == Block::Form::plain) {
      return {block.data, position_};
    }
    if (whole == nullptr) whole = arena.take(expected_.size);
    block.copy_to(whole, kernels);
  }
  return {whole, position_};
}

}  // namespace fastchunk
