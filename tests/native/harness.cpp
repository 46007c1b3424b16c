#include "harness.hpp"

#include <unistd.h>

#include "codecs/raw.hpp"
#include "kernels/generic/table.hpp"

namespace fastchunk::testing {
namespace {

// A chunk whose last byte is not selected cannot be decoded in place.
Range selected_by(Route route, size_t size) {
  if (route == Route::from_the_middle) return {size / 2, size};
  const bool whole = route == Route::in_place || route == Route::in_a_chain || size == 1;
  return {0, whole ? size : size - 1};
}

}  // namespace

const std::vector<const Kernels*>& all_kernels() {
  static constexpr Kernels kWide = make_kernels<Portable<Vector64>>("portable, 64 wide");
  static const auto kAll = [] {
    if (std::getenv("FASTCHUNK_ISA") != nullptr) return std::vector{&selected_kernels()};
    std::vector<const Kernels*> all(supported_kernels().begin(), supported_kernels().end());
    all.push_back(&kWide);
    return all;
  }();
  return kAll;
}

Selection whole(const std::vector<int64_t>& shape) {
  Selection all;
  for (const int64_t length : shape) all.axes.push_back({{.count = length}});
  return all;
}

Sample::Sample(Bytes input)
    : size(little_endian<uint32_t>(input.data()) % kLargest + 1),
      step{all_formats()[input[3] % all_formats().size()], {.element_size = input[4] + 1U}},
      pause(1 + input[5] * input[5] + size / 64),
      stored(input.subspan(kHeaderSize)) {}

std::optional<Buffer> decode(const Sample& sample, const Kernels& kernels, Route route) {
  // A copy, so that a sanitizer sees a read on either side.
  const Buffer stored(sample.stored.begin(), sample.stored.end());
  Blob blob{.kind = Blob::Kind::memory, .memory = stored};
  std::optional<File> file;
  if (route == Route::from_file) {
    static const int descriptor = fileno(std::tmpfile());
    const auto length = static_cast<ssize_t>(stored.size());
    REQUIRE(pwrite(descriptor, stored.data(), length, 0) == length);
    REQUIRE(ftruncate(descriptor, length) == 0);
    blob = {.kind = Blob::Kind::file, .file = &file.emplace(descriptor)};
  }

  const Range selected = selected_by(route, sample.size);
  const Picks picks{
      .indices{int64_t(selected.begin)}, .positions{}, .count = int64_t(selected.size())};
  Encoding encoding{.grid{{int64_t(sample.size)}, {0}, {}}, .chain{sample.step}};
  if (route == Route::in_a_chain) encoding.chain.insert(encoding.chain.begin(), Step{&kRaw, {}});
  const Selection selection{{{picks}}};
  const auto targets = targets_of(encoding.grid, selection);
  Buffer out(selected.size());
  Job job{
      .encoding = encoding, .targets = *targets, .out{out.data(), 1, {1}}, .runtime{&kernels, 1}};
  job.table.blobs = {&blob, 1};
  tuning() = {.piece = std::min(sample.pause, kLargestPiece),
              .block = sample.pause,
              .per_thread = kMiB,
              .streaming_from = route == Route::from_file ? 0 : SIZE_MAX};
  try {
    run(job);
  } catch (const Failure&) {
    return std::nullopt;
  }
  return out;
}

Buffer part_of(Bytes whole, Route route) {
  const Range selected = selected_by(route, whole.size());
  return {whole.data() + selected.begin, whole.data() + selected.end};
}

}  // namespace fastchunk::testing
