#include "formats/chain.hpp"

#include <algorithm>
#include <stdexcept>

#include "formats/raw.hpp"

namespace fastchunk {
namespace {

bool is_applied(size_t step, uint32_t skipped) { return (skipped >> step & 1) == 0; }

// What undoing step `count` must yield, for the steps before it to make `expected` of it.
Expected before_steps(Chain chain, uint32_t skipped, size_t count, Expected expected) {
  for (size_t i = 0; i < count; ++i) {
    const Format* format = chain[i].format;
    if (!is_applied(i, skipped)) continue;
    if (format != nullptr && format->overhead) {
      expected.size += *format->overhead;
    } else {  // compressors add far less than this to data that they cannot shrink
      expected = {expected.size + expected.size / 4 + 64 * kKiB, false};
    }
  }
  return expected;
}

std::optional<size_t> size_stated_by(const Format& format, Source& source, const Options& options) {
  return format.stated_size != nullptr ? format.stated_size(source, options) : std::nullopt;
}

// Names the format that failed and, as mix-ups are common, the one that the chunk looks like.
[[noreturn]] void blame(Failure failure, const Format* format, Source source) {
  if (format == nullptr || failure.kind != Failure::Kind::damaged) throw std::move(failure);
  failure.message = concatenate(format->name, ": ", failure.message);
  if (format->recognises == nullptr || !format->recognises(source)) {
    const auto likely = std::ranges::find_if(all_formats(), [&](const Format* other) {
      return other->recognises != nullptr && other->recognises(source);
    });
    if (likely != all_formats().end()) {
      failure.message += concatenate("; it looks like ", (*likely)->name);
    }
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

bool is_divisible(Chain chain, Source source, size_t size) {
  const bool is_auto = chain.size() == 1 && chain[0].format == nullptr;
  return is_auto ? recognise(source, size).divisible : may_be_divisible(chain);
}

std::optional<size_t> stated_size(Chain chain, Source source) {
  std::optional<size_t> size = source.size();
  bool visible = true;  // whether `source` is what the step was given
  for (auto step = chain.rbegin(); step != chain.rend() && size; ++step) {
    const Format* format = step->format;
    try {
      if (format != nullptr && format->overhead) {
        const size_t overhead = std::min(*format->overhead, *size);
        *size -= overhead;
        visible = visible && overhead != 0;  // a checksum leaves the data as it is
        if (visible) source = source.part(step->options.checksum_first ? overhead : 0, *size);
      } else if (visible) {
        if (format == nullptr) format = &recognise(source, std::nullopt);
        size = size_stated_by(*format, source, step->options);
        visible = false;
      } else {
        size.reset();
      }
    } catch (const Failure& failure) {
      blame(failure, format, source);
    }
  }
  return size;
}

ChunkReader::ChunkReader(Chain chain, uint32_t skipped, Source source, Expected expected,
                         uint8_t* direct, Arena& arena, const Kernels& kernels)
    : source_(source) {
  size_t first = 0;
  while (first < chain.size() && !is_applied(first, skipped)) ++first;
  for (size_t i = chain.size(); i-- > first + 1;) {
    if (!is_applied(i, skipped)) continue;
    const Expected between = before_steps(chain, skipped, i, expected);
    open(chain[i], {source, {}, between.size, nullptr, arena, kernels}, between.exact);
    source = Source(read_all(arena, kernels));
  }
  open(first < chain.size() ? chain[first] : Step{&kRaw, {}},
       {source, {}, expected.size, direct, arena, kernels}, expected.exact);
}

void ChunkReader::open(const Step& step, Request request, bool exact) {
  source_ = request.source;
  format_ = step.format;
  position_ = 0;
  try {
    if (format_ == nullptr) {
      format_ = &recognise(request.source, exact ? std::optional(request.size) : std::nullopt);
    }
    const auto stated = size_stated_by(*format_, request.source, step.options);
    if (stated && (exact ? *stated != request.size : *stated > request.size)) {
      damaged("decodes to ", *stated, " bytes, expected ", exact ? "" : "at most ", request.size);
    }
    request.options = step.options;
    request.size = stated.value_or(request.size);
    expected_ = {request.size, exact || stated};
    decoder_ = format_->open(request);
    exhausted_ = !unfinished() && (request.size == 0 || !stated);
    if (exhausted_) check_size();
  } catch (const Failure& failure) {
    blame(failure, format_, source_);
  }
}

Block ChunkReader::next(Range wanted) {
  try {
    const Block block = decoder_->next({wanted.begin, std::min(wanted.end, expected_.size)});
    position_ = block.range.end;
    exhausted_ = !unfinished() && (position_ == expected_.size || granule() == 0);
    if (exhausted_) check_size();
    return block;
  } catch (const Failure& failure) {
    blame(failure, format_, source_);
  }
}

void ChunkReader::check_size() const {
  if (expected_.exact && position_ != expected_.size) {
    damaged("decodes to ", position_, " bytes, expected ", expected_.size);
  }
}

// A single plain block, such as the data under a checksum, is used where it lies.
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
