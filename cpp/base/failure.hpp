// Defines Failure, the exception for damaged data, unsupported features and failed system calls.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace fastchunk {

struct Failure : std::exception {
  enum class Kind : uint8_t { damaged, unsupported, refused };

  Failure(Kind of_kind, std::string text, int system_error = 0)
      : kind(of_kind), message(std::move(text)), error_number(system_error) {}
  const char* what() const noexcept override { return message.c_str(); }

  Kind kind;
  std::string message;
  int error_number;  // errno, if a system call failed
  // The engine sets these, because formats do not know which chunk they decode.
  size_t chunk = 0;
  size_t blob = 0;
  size_t job = 0;                 // the job's index in a `run_together` call
  std::vector<int64_t> position;  // of the chunk in its grid, if the job is a part of a reduction
};

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::string text;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void damaged(Parts... parts) {
  throw Failure(Failure::Kind::damaged, concatenate(parts...));
}

[[noreturn]] inline void unsupported(const std::string& feature) {
  throw Failure(Failure::Kind::unsupported, feature + " is not supported");
}

}  // namespace fastchunk
