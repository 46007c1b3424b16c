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

  // Mutations rarely keep two sizes equal, so mostly go by the one that the chunk states.
  try {
    const size_t stated = stated_size({&sample.step, 1}, Input(sample.stored)).value_or(0);
    if (stated != 0 && stated <= Sample::kLargest && data[0] % 8 != 0) sample.size = stated;
  } catch (const Failure&) {  // a damaged header takes the routes too
  }

  const auto expected = decode(sample, kPortableKernels, Route::in_place);
  const Kernels& kernels = *all_kernels()[size % all_kernels().size()];
  const Route route = kRoutes[data[5] % kRoutes.size()];
  const auto found = decode(sample, kernels, route);
  // A route that selects part of a chunk may never meet damage in a block of the rest.
  REQUIRE(expected ? found == part_of(*expected, route) : !found || found->size() < sample.size);
  return 0;
}
