// A test that cannot run here says so. Unless another fails, its program then exits with 77, which
// CTest reports as skipped where SKIP_RETURN_CODE is set, and as failed where it is not.
#pragma once

namespace sv::test {

void report_skip(const char* missing);

}  // namespace sv::test

#define SKIP_UNLESS(condition, missing) \
  do {                                  \
    if (!(condition)) {                 \
      ::sv::test::report_skip(missing); \
      return;                           \
    }                                   \
  } while (false)
