#include "hdf5/description.hpp"

#include <cstring>

#include "geometry/positions.hpp"

namespace fastchunk::hdf5 {
namespace {

// These are HDF5's constants.
constexpr unsigned kBasicFacts = 1;
constexpr int kNullSpace = 2;
constexpr int kFillNever = 1;
constexpr int kFillUndefined = 0;
constexpr int kFillOfUser = 2;
constexpr int kExtensibleArray = 4;
constexpr uint64_t kUnlimited = UINT64_MAX;
constexpr size_t kMostSettings = 256;

int checked(const Library& library, int result) {
  if (result < 0) library.fail("describe the dataset");
  return result;
}

void describe_space(const Library& library, Id dataset, Description& found) {
  const Handle space(library, library.get_space(dataset));
  if (library.get_kind_of_space(space.id()) == kNullSpace) return;
  std::array<int64_t, kMostAxes> lengths{};
  std::array<int64_t, kMostAxes> largest{};
  const int rank =
      checked(library, library.get_lengths(space.id(), lengths.data(), largest.data()));
  found.shape.emplace(lengths.begin(), lengths.begin() + rank);
  found.largest_shape.assign(largest.begin(), largest.begin() + rank);
}

const Library::Number* number_of(const Library& library, Id dataset) {
  const Handle type(library, library.get_type(dataset));
  for (const Library::Number& number : library.numbers) {
    if (library.are_same_type(type.id(), *number.type) > 0) return &number;
  }
  return nullptr;
}

Filter filter_of(const Library& library, Id properties, unsigned nth) {
  std::array<unsigned, kMostSettings> settings{};
  std::array<char, 257> name{};
  unsigned flags = 0;
  size_t count = settings.size();
  const int number =
      checked(library, library.get_filter(properties, nth, &flags, &count, settings.data(),
                                          name.size() - 1, name.data(), nullptr));
  if (count > settings.size()) return {-1, {}, "one with more settings than h5py can list"};
  return {number, {settings.begin(), settings.begin() + count}, name.data()};
}

void describe_chunks(const Library& library, Id dataset, Id properties, Description& found) {
  std::array<int64_t, kMostAxes> lengths{};
  const int rank = checked(library, library.get_chunk_shape(properties, 32, lengths.data()));
  found.chunk_shape.assign(lengths.begin(), lengths.begin() + rank);
  const auto filters = static_cast<unsigned>(checked(library, library.count_filters(properties)));
  for (unsigned nth = 0; nth < filters; ++nth) {
    found.filters.push_back(filter_of(library, properties, nth));
  }
  unsigned options = 0;
  found.leaves_edges_unfiltered =
      filters != 0 && (library.get_chunk_options(properties, &options) < 0 || options != 0);
  // HDF5 reports wrong coordinates from an extensible array whose unlimited axis is not the first.
  int kind = 0;
  found.has_sound_index =
      (!found.largest_shape.empty() && found.largest_shape[0] == kUnlimited) ||
      (library.get_kind_of_index(dataset, &kind) >= 0 && kind != kExtensibleArray);
}

}  // namespace

std::array<uint64_t, 2> identity_of(const Library& library, Id dataset) {
  std::array<uint64_t, 64> record{};
  checked(library, library.get_object(dataset, record.data(), kBasicFacts));
  // The file's number is a `long`, which has 4 bytes on Windows. A token follows without padding.
  const auto* bytes = reinterpret_cast<const uint8_t*>(record.data());
  unsigned long file = 0;
  uint64_t address = 0;
  std::memcpy(&file, bytes, sizeof file);
  std::memcpy(&address, bytes + (library.has_tokens ? sizeof file : sizeof address),
              sizeof address);
  return {file, address};
}

Description describe(const Library& library, Id dataset) {
  using enum Description::Storage;
  Description found;
  describe_space(library, dataset, found);
  found.number = number_of(library, dataset);
  const Handle properties(library, library.get_creation_properties(dataset));
  found.storage = Description::Storage(checked(library, library.get_layout(properties.id())));
  if (library.count_external_files(properties.id()) > 0) found.storage = external;
  if (found.storage == chunked) describe_chunks(library, dataset, properties.id(), found);

  int time = 0;
  int kind = 0;
  checked(library, library.get_fill_time(properties.id(), &time));
  checked(library, library.get_kind_of_fill(properties.id(), &kind));
  found.has_fill_value = kind == kFillOfUser && (time != kFillNever || found.storage == mapped);
  found.may_leave_gaps = time == kFillNever || kind == kFillUndefined;
  if (found.storage == chunked || found.storage == mapped) {
    const Handle access(library, library.get_access_properties(dataset));
    checked(library, library.get_chunk_cache(access.id(), nullptr, &found.cache_size, nullptr));
  }
  return found;
}

FileDescription describe_file(const Library& library, Id dataset, Id usual_driver) {
  FileDescription found;
  const Handle file(library, library.get_file(dataset));
  checked(library, library.get_intent(file.id(), &found.intent));
  const Handle access(library, library.get_file_access_properties(file.id()));
  found.driver = library.get_driver(access.id());
  if (int* descriptor = nullptr; found.driver == usual_driver) {
    checked(library, library.get_descriptor(file.id(), kDefault, &descriptor));
    found.descriptor = descriptor != nullptr ? *descriptor : -1;
  }
  const Handle creation(library, library.get_file_creation_properties(file.id()));
  uint64_t size = 0;
  checked(library, library.get_user_block(creation.id(), &size));
  found.has_user_block = size != 0;
  return found;
}

std::string fill_value_of(const Library& library, Id dataset) {
  const Handle type(library, library.get_type(dataset));
  const Handle properties(library, library.get_creation_properties(dataset));
  std::string value(std::max<int64_t>(library.get_size_of_type(type.id()), 0), '\0');
  if (library.get_fill_value(properties.id(), type.id(), value.data()) < 0) {
    library.fail("give the fill value");
  }
  return value;
}

}  // namespace fastchunk::hdf5
