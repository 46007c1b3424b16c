// Four bytes of checksum beside the data. All of the data is verified, however little is wanted.
#include <algorithm>

#include "formats/raw.hpp"

namespace fastchunk {
namespace {

constexpr size_t kChecksumSize = 4;

// Two sums of big-endian 16-bit words, in ones' complement: a multiple of 65535 is 65535, not 0.
uint32_t fletcher32(Bytes data) {
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  constexpr size_t kBytesBeforeOverflow = kMiB;
  uint64_t sum = 0;
  uint64_t sum_of_sums = 0;
  while (!data.empty()) {
    const size_t size = std::min(data.size(), kBytesBeforeOverflow);
    for (size_t i = 0; i + 1 < size; i += 2) {
      sum += big_endian<uint16_t>(&data[i]);
      sum_of_sums += sum;
    }
    if (size % 2 != 0) {
      sum += data[size - 1] << 8;
      sum_of_sums += sum;
    }
    sum = fold(sum);
    sum_of_sums = fold(sum_of_sums);
    data = data.subspan(size);
  }
  return sum_of_sums << 16 | sum;
}

std::optional<size_t> size_of_data(Source& source, const Options& /*options*/) {
  source.require(0, kChecksumSize);
  return source.size() - kChecksumSize;
}

// `matches(data, stored checksum)` does the sum.
template <class Matches>
std::unique_ptr<Decoder> open_verified(Request request, const Matches& matches) {
  const Bytes stored = request.source.load();
  const size_t data_offset = request.options.checksum_first ? kChecksumSize : 0;
  const auto checksum = request.source.little<uint32_t>(data_offset == 0 ? request.size : 0);
  if (!matches(stored.subspan(data_offset, request.size), checksum)) {
    damaged("the checksum does not match the ", request.size, " bytes that it covers");
  }
  return open_raw_part(request, data_offset);
}

std::unique_ptr<Decoder> open_crc32c(const Request& request) {
  return open_verified(request, [&](Bytes data, uint32_t checksum) {
    return request.kernels.crc32c(data.data(), data.size()) == checksum;
  });
}

std::unique_ptr<Decoder> open_fletcher32(const Request& request) {
  return open_verified(request, [](Bytes data, uint32_t checksum) {
    // Before 1.6.3, HDF5 swapped the bytes of each half on little-endian machines.
    const uint32_t sums = fletcher32(data);
    return checksum == sums || checksum == ((sums & 0x00FF00FF) << 8 | (sums >> 8 & 0x00FF00FF));
  });
}

}  // namespace

extern const Format kCrc32c{
    .name = "crc32c",
    .open = open_crc32c,
    .stated_size = size_of_data,
    .overhead = kChecksumSize,
};

extern const Format kFletcher32{
    .name = "fletcher32",
    .open = open_fletcher32,
    .stated_size = size_of_data,
    .overhead = kChecksumSize,
};

}  // namespace fastchunk
