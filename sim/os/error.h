#pragma once

#include <stdexcept>
#include <string>

#include "sim/os/text.h"

namespace sv::sim {

// A refusal: the errno for the program, and the reason for its author.
class Error : public std::runtime_error {
 public:
  Error(int number, const std::string& reason, bool injected = false)
      : std::runtime_error(reason), number_(number), injected_(injected) {}
  int number() const { return number_; }
  bool injected() const { return injected_; }

 private:
  int number_;
  bool injected_;
};

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(int number, const Parts&... reason) {
  throw Error(number, concat(reason...));
}

}  // namespace sv::sim
