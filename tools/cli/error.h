#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

namespace sv::tools {

// Any other exit status is the command's own.
inline constexpr int kExitCheckFailed = 66;  // it passed, but a check or an expectation did not
inline constexpr int kExitTimedOut = 124;
inline constexpr int kExitOwnError = 125;
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

// Ends the command: "shadowverbs: " and the message go to standard error.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int status = kExitOwnError)
      : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

// "cannot open x" becomes "cannot open x: No such file or directory".
inline Error system_error(const std::string& what, int number = errno) {
  return Error(what + ": " + std::strerror(number));
}

}  // namespace sv::tools
