// The crc32c and fletcher32 codecs, which store a four-byte checksum before or after the data. The
// whole chunk is verified even if only part of it is read.
#include <algorithm>

#include "codecs/raw.hpp"

namespace fastchunk {
namespace {

constexpr size_t kChecksumSize = 4;

// Returns two sums of big-endian 16-bit words. They are in ones' complement, in which a multiple of
// 65535 is 65535 rather than 0.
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

std::optional<size_t> size_of_data(Input& input, const Options& /*options*/) {
  input.require(0, kChecksumSize);
  return input.size() - kChecksumSize;
}

// `matches(data, checksum)` returns whether the stored checksum is right for the data.
template <class Matches>
std::unique_ptr<Decoder> open_verified(Decoding decoding, const Matches& matches) {
  const Bytes stored = decoding.input.load();
  const size_t data_offset = decoding.options.checksum_first ? kChecksumSize : 0;
  const auto checksum = decoding.input.little<uint32_t>(data_offset == 0 ? decoding.size : 0);
  if (!matches(stored.subspan(data_offset, decoding.size), checksum)) {
    damaged("the checksum does not match the ", decoding.size, " bytes that it covers");
  }
  return open_raw_part(decoding, data_offset);
}

std::unique_ptr<Decoder> open_crc32c(const Decoding& decoding) {
  return open_verified(decoding, [&](Bytes data, uint32_t checksum) {
    return decoding.kernels.crc32c(data.data(), data.size()) == checksum;
  });
}

std::unique_ptr<Decoder> open_fletcher32(const Decoding& decoding) {
  return open_verified(decoding, [](Bytes data, uint32_t checksum) {
    // Also accept the checksum with the two bytes of each half swapped, which is how HDF5 wrote it
    // on little-endian machines before version 1.6.3.
    const uint32_t sums = fletcher32(data);
    return checksum == sums || checksum == ((sums & 0x00FF00FF) << 8 | (sums >> 8 & 0x00FF00FF));
  });
}

template <class Sum>
Bytes with_checksum(const Packing& packing, const Sum& sum) {
  const size_t data_offset = packing.options.checksum_first ? kChecksumSize : 0;
  uint8_t* out = packing.arena.take(packing.size + kChecksumSize);
  packing.copy({0, packing.size}, out + data_offset);
  put_little_endian<uint32_t>(out + (data_offset == 0 ? packing.size : 0),
                              sum(Bytes(out + data_offset, packing.size)));
  return {out, packing.size + kChecksumSize};
}

Bytes encode_crc32c(const Packing& packing) {
  return with_checksum(
      packing, [&](Bytes data) { return packing.kernels.crc32c(data.data(), data.size()); });
}

}  // namespace

extern const Format kCrc32c{
    .name = "crc32c",
    .open = open_crc32c,
    .encode = encode_crc32c,
    .stated_size = size_of_data,
    .overhead = kChecksumSize,
};

extern const Format kFletcher32{
    .name = "fletcher32",
    .open = open_fletcher32,
    .encode = [](const Packing& packing) { return with_checksum(packing, fletcher32); },
    .stated_size = size_of_data,
    .overhead = kChecksumSize,
};

}  // namespace fastchunk
