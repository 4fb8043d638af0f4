#include <doctest/doctest.h>

#include "stack.h"

namespace sv::test {
namespace {

// ofi_rxm looks at its CQ, then at its connections, and destroys the QP of one that has ended. If
// the peer's last message and its disconnect both come in between, it waits for ever. On a busy
// machine they often do.
const Words kLateDisconnect{"--trace", R"({"version": 1, "faults": [
  {"on": "cm", "match": {"message": "dreq"}, "do": "delay", "for": "10s", "optional": true}]})"};

// The verbs provider passes over the loopback interface.
void check_pingpong(const std::string& profile) {
  for (const std::string endpoint : {"msg", "rdm"}) {
    Words options = endpoint == "rdm" ? kLateDisconnect : Words{};
    options.insert(options.end(), {"--profile", profile});
    for (const uint64_t size : {64, 1 << 20}) {
      const std::string command =
          "fi_pingpong -p verbs -c -I 20 -e " + endpoint + " -S " + std::to_string(size);
      check_job({.server = command + " -B {port}",
                 .client = command + " -P {port} " + kNamespaceAddress,
                 .options = options,
                 .isolated = true},
                2 * 20 * size);
    }
  }
}

TEST_CASE("fi_pingpong" * doctest::test_suite("libfabric")) { check_pingpong("default"); }

TEST_CASE("fi_pingpong on iWARP" * doctest::test_suite("libfabric")) { check_pingpong("iwarp"); }

}  // namespace
}  // namespace sv::test
