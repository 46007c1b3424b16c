#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/kernels.hpp"

namespace fastchunk {
namespace {

std::vector<const Kernels*> detect() {
  std::vector<const Kernels*> tables{&kPortableKernels};
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
    tables.push_back(&kAvx2Kernels);
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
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
