#include "hdf5/library.hpp"

#include <charconv>

#include "base/failure.hpp"

namespace fastchunk::hdf5 {

std::string Library::last_error() const {
  constexpr int kDownwards = 1;
  const VisitError append = [](unsigned nth, const ErrorRecord* record, void* text) {
    try {
      static_cast<std::string*>(text)->append(nth == 0 ? "" : ": ").append(record->description);
    } catch (const std::bad_alloc&) {  // No exception may pass through HDF5.
      return -1;
    }
    return 0;
  };
  std::string text;
  visit_errors(kDefault, kDownwards, append, &text);
  return text;
}

std::vector<Library::Number> Library::find_numbers() const {
  std::vector<Number> found;
  for (const auto& [order, suffix] : {std::pair{"<", "LE_g"}, {">", "BE_g"}}) {
    for (const auto& [kind, prefix] : {std::pair{"f", "IEEE_F"}, {"u", "STD_U"}, {"i", "STD_I"}}) {
      // NumPy's single bytes have no order, and h5py takes them for little-endian.
      for (int size = *order == '<' ? 1 : 2; size <= 8; size *= 2) {
        const uintptr_t address = find(concatenate("H5T_", prefix, 8 * size, suffix).c_str());
        if (address == 0) continue;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the system's loader has found the variable.
        found.push_back({concatenate(order, kind, size), reinterpret_cast<const Id*>(address)});
      }
    }
  }
  return found;
}

void Library::fail(const char* action) const {
  constexpr std::string_view kLabel = "errno = ";
  const std::string cause = last_error();
  int number = 0;
  if (const size_t at = cause.find(kLabel); at != std::string::npos) {
    std::from_chars(cause.data() + at + kLabel.size(), cause.data() + cause.size(), number);
  }
  throw Failure(number != 0 ? Failure::Kind::refused : Failure::Kind::unsupported,
                concatenate("HDF5 cannot ", action, ": ", cause), number);
}

}  // namespace fastchunk::hdf5
