#pragma once

#include "tools/cli/error.h"

namespace sv::tools {

// Its text is complete: "FILE:LINE:COLUMN: cause".
class TraceError : public Error {
 public:
  using Error::Error;
};

}  // namespace sv::tools
