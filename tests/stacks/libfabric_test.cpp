#include <doctest/doctest.h>

#include "stack.h"

namespace sv::test {
namespace {

// The verbs provider passes over the loopback interface.
TEST_CASE("fi_pingpong" * doctest::test_suite("libfabric")) {
  for (const std::string endpoint : {"msg", "rdm"}) {
    for (const uint64_t size : {64, 1 << 20}) {
      const std::string command =
          "fi_pingpong -p verbs -c -I 20 -e " + endpoint + " -S " + std::to_string(size);
      check_job({.server = command + " -B {port}",
                 .client = command + " -P {port} " + kNamespaceAddress,
                 .isolated = true},
                2 * 20 * size);
    }
  }
}

}  // namespace
}  // namespace sv::test
