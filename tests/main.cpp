#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "skip.h"

namespace {

constexpr int kSkipped = 77;
bool has_skipped = false;

}  // namespace

void sv::test::report_skip(const char* missing) {
  has_skipped = true;
  MESSAGE("SKIPPED: it needs ", doctest::String(missing));
}

int main(int argc, char** argv) {
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && has_skipped ? kSkipped : status;
}
