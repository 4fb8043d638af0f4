// The two ways in which a step can go otherwise than it says.
#pragma once

#include <cerrno>
#include <string>

namespace sv::tools::replay {

struct Difference {
  std::string subject;
  std::string expected;
  std::string actual;
  std::string place;  // of the step; the player fills it in
};

// It is a difference unless the step expects this errno.
struct CallFailed {
  std::string verb;
  int error_number;
};

inline void check_call(const char* verb, int result) {
  // Most verbs return the errno; some return -1 and set it, and some providers negate it.
  if (result != 0) throw CallFailed{verb, result == -1 ? errno : result < 0 ? -result : result};
}

template <class Object>
Object* check_made(const char* verb, Object* object) {
  if (object == nullptr) throw CallFailed{verb, errno};
  return object;
}

}  // namespace sv::tools::replay
