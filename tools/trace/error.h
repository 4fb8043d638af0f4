#pragma once

#include <stdexcept>

namespace sv::tools {

// Its text is complete: "FILE:LINE:COLUMN: cause".
class TraceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace sv::tools
