#pragma once

#include <stdexcept>
#include <string>

#include "sim/os/text.h"

namespace sv::sim {

// A refusal: the errno for the program, and the reason for its author.
class Error : public std::runtime_error {
 public:
  Error(int number, const std::string& reason) : std::runtime_error(reason), number_(number) {}
  int number() const { return number_; }

 private:
  int number_;
};

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(int number, const Parts&... reason) {
  throw Error(number, concat(reason...));
}

}  // namespace sv::sim
