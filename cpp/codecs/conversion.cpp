#include "codecs/conversion.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace fastchunk {
namespace {

constexpr size_t kLargestNumber = 8;

}  // namespace

size_t size_of(Number type) {
  constexpr std::array<size_t, 12> kSizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8};
  return kSizes[static_cast<size_t>(type)];
}

Operation::Operation(const Arithmetic& arithmetic) : arithmetic_(arithmetic) {}

Operation::Operation(std::vector<size_t> places) : places_(std::move(places)) {
  if (places_.empty() || std::ranges::max(places_) >= places_.size()) {
    throw std::invalid_argument("a byte's place must lie within its element");
  }
  for (const size_t unit : {2, 4, 8}) {
    size_t i = 0;
    while (i < places_.size() && places_[i] == (i ^ (unit - 1))) ++i;
    if (i == places_.size()) swap_unit_ = unit;
  }
}

size_t Operation::from_size() const {
  return places_.empty() ? size_of(arithmetic_.from) : places_.size();
}

size_t Operation::to_size() const {
  return places_.empty() ? size_of(arithmetic_.to) : places_.size();
}

void Operation::apply(const uint8_t* from, size_t count, uint8_t* to, uint64_t& total,
                      const Kernels& kernels) const {
  const size_t size = places_.size();
  if (size == 0) return kernels.calculate(arithmetic_, from, count, to, total);
  if (swap_unit_ != 0) return kernels.swap_bytes(from, count * size, swap_unit_, to);
  for (size_t element = 0; element < count * size; element += size) {
    for (size_t i = 0; i < size; ++i) to[element + places_[i]] = from[element + i];
  }
}

void check_sizes(const Conversion& conversion) {
  for (size_t i = 1; i < conversion.size(); ++i) {
    const size_t size = conversion[i].from_size();
    if (size != conversion[i - 1].to_size() || size > kLargestNumber) {
      throw std::invalid_argument("the operations of a conversion do not fit each other");
    }
  }
}

Converter::Converter(const Conversion& conversion, const Kernels& kernels)
    : conversion_(&conversion), kernels_(&kernels) {
  for (const Operation& operation : conversion) totals_.push_back(operation.first_total());
}

void Converter::convert(const uint8_t* from, size_t count, uint8_t* to) {
  constexpr size_t kBatch = 1024;
  alignas(kCacheLine) std::array<std::array<uint8_t, kBatch * kLargestNumber>, 2> between;
  const Conversion& operations = *conversion_;
  for (size_t done = 0; done < count; done += kBatch) {
    const uint8_t* in = from + done * operations.front().from_size();
    for (size_t i = 0; i < operations.size(); ++i) {
      const bool is_last = i + 1 == operations.size();
      uint8_t* out = is_last ? to + done * operations[i].to_size() : between[i % 2].data();
      operations[i].apply(in, std::min(kBatch, count - done), out, totals_[i], *kernels_);
      in = out;
    }
  }
}

bool is_sequential(const Conversion& conversion) {
  return std::ranges::any_of(conversion, &Operation::is_running_sum);
}

}  // namespace fastchunk
