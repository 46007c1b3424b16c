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
