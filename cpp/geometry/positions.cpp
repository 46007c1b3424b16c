#include "geometry/positions.hpp"

#include <algorithm>
#include <new>
#include <numeric>

#include "base/bytes.hpp"

namespace fastchunk {

void Positions::reserve(size_t count) {
  if (saturating_product(count, rank_) > values_.max_size()) throw std::bad_alloc();
  values_.reserve(count * rank_);
}

void Positions::push_back(Position position) {
  for (const int64_t coordinate : position) values_.push_back(coordinate);
  ++size_;
}

size_t Numbering::slot_of(Position position) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (const int64_t coordinate : position) {
    hash = (std::rotl(hash, 29) ^ coordinate) * kGoldenRatio;
  }
  const auto holds_another = [&](size_t slot) {
    const int64_t* held = positions_[slots_[slot] - 1].data();
    int64_t difference = 0;
    for (const int64_t coordinate : position) difference |= coordinate ^ *held++;
    return difference != 0;
  };
  size_t slot = hash >> (std::countl_zero(slots_.size()) + 1);
  while (slots_[slot] != 0 && holds_another(slot)) slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

std::optional<size_t> Numbering::find(Position position) const {
  const size_t held = slots_[slot_of(position)];
  return held != 0 ? std::optional(held - 1) : std::nullopt;
}

size_t Numbering::number(Position position) {
  size_t& held = slots_[slot_of(position)];
  if (held != 0) return held - 1;
  positions_.push_back(position);
  held = positions_.size();
  if (2 * positions_.size() > slots_.size()) {
    slots_.assign(2 * slots_.size(), 0);
    for (size_t i = 0; i < positions_.size(); ++i) slots_[slot_of(positions_[i])] = i + 1;
  }
  return positions_.size() - 1;
}

std::vector<size_t> in_c_order(const Positions& positions) {
  std::vector<size_t> numbers(positions.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::sort(numbers, [&](size_t a, size_t b) {
    return std::ranges::lexicographical_compare(positions[a], positions[b]);
  });
  return numbers;
}

}  // namespace fastchunk
