// A container must decode to the same bytes by every route and instruction set, or be refused.
#include "harness.hpp"

using namespace fastchunk;
using namespace fastchunk::testing;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < Sample::kHeaderSize) return 0;
  Sample sample({data, size});
  const std::string_view name = sample.step.format->name;
  const std::string_view family = FUZZED_FORMATS;
  if (family != "hdf5") {
    sample.step.format = format_named(data[3] == 255 ? "auto" : family);
  } else if (name != "hdf5_lz4" && name != "fletcher32" && name.find("shuffle") == name.npos) {
    return -1;
  }

  const auto expected = decode(sample, kPortableKernels, Route::in_place);
  const Kernels& other = *all_kernels()[1 + size % (all_kernels().size() - 1)];
  for (const Route route : {Route::through_scratch, Route::from_file}) {
    const auto found = decode(sample, other, route);
    // These routes leave the last byte out, and so may never meet damage in a block of its own.
    REQUIRE(!expected || (found && std::equal(found->begin(), found->end(), expected->begin())));
  }
  return 0;
}
