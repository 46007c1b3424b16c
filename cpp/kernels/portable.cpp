#include "kernels/generic/table.hpp"

namespace fastchunk {
namespace {

// of[k][b] is the CRC of byte b followed by k zero bytes, so eight bytes are looked up at once.
struct CrcTables {
  uint32_t of[8][256]{};

  constexpr CrcTables() {
    constexpr uint32_t kCastagnoli = 0x82F63B78;
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : of) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kCastagnoli);
        table[byte] = crc;
      }
    }
  }
};

constexpr CrcTables kCrc;

}  // namespace

uint32_t portable_crc32c(const uint8_t* data, size_t size) {
  uint32_t crc = ~0U;
  for (; size >= 8; data += 8, size -= 8) {
    const uint64_t word = load<uint64_t>(data) ^ crc;
    crc = 0;
    for (size_t i = 0; i < 8; ++i) crc ^= kCrc.of[7 - i][(word >> (8 * i)) & 255];
  }
  for (; size != 0; ++data, --size) crc = (crc >> 8) ^ kCrc.of[0][(crc ^ *data) & 255];
  return ~crc;
}

constexpr Kernels kPortableKernels = make_kernels<Portable<Vector16>>("portable");

}  // namespace fastchunk
