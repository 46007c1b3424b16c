#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/kernels.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace fastchunk {
namespace {

#if defined(__x86_64__)
// These are the bits of XCR0 by which the operating system says that it saves the registers.
constexpr unsigned kAvxRegisters = 0x06;
constexpr unsigned kAvx512Registers = 0xe6;

// This asks the CPU itself. __builtin_cpu_supports relies on the compiler's runtime, and Zig's,
// which Windows builds use, can report no features at all.
bool can_run(unsigned features, unsigned registers) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 || (ecx & bit_OSXSAVE) == 0) return false;
  __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  if ((eax & registers) != registers) return false;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & features) == features;
}
#endif

std::vector<const Kernels*> detect() {
  std::vector<const Kernels*> tables{&kPortableKernels};
#if defined(__x86_64__)
  if (can_run(bit_AVX2 | bit_BMI | bit_BMI2, kAvxRegisters)) {
    tables.push_back(&kAvx2Kernels);
    if (can_run(bit_AVX512F | bit_AVX512BW | bit_AVX512VL, kAvx512Registers)) {
      tables.push_back(&kAvx512Kernels);
    }
  }
#elif defined(__aarch64__)
  tables.push_back(&kNeonKernels);
#endif
  return tables;
}

}  // namespace

std::span<const Kernels* const> supported_kernels() {
  static const auto* tables = new std::vector(detect());  // outlives threads still running at exit
  return *tables;
}

const Kernels& selected_kernels() {
  const char* forced = std::getenv("FASTCHUNK_ISA");
  if (forced == nullptr || *forced == '\0') return *supported_kernels().back();
  std::string names;
  for (const Kernels* table : supported_kernels()) {
    if (std::string_view(forced) == table->name) return *table;
    names += std::string(names.empty() ? "" : ", ") + table->name;
  }
  throw std::invalid_argument("FASTCHUNK_ISA is '" + std::string(forced) + "'; this CPU can run " +
                              names);
}

}  // namespace fastchunk
