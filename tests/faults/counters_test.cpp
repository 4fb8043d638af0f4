// Port counters, read from inside the program.
#include <doctest/doctest.h>

#include <atomic>
#include <thread>
#include <utility>

#include "armed.h"
#include "fixture/pair.h"

namespace sv::test {
namespace {

using namespace fixture;

TEST_CASE("counters show the traffic") {
  const Pair pair;
  const int64_t before = shadowverbs_counter("shadow0", "port_rcv_data");
  pair.local.qp.post(pair.write(1));
  REQUIRE(pair.local.send_cq.take(1) == ok(1));
  CHECK(shadowverbs_counter(nullptr, "port_rcv_data") == before + kMessageBytes);
}

TEST_CASE("a counter never goes back while QPs are reset and destroyed") {
  std::atomic<bool> done = false;
  const std::jthread churn([&] {
    for (int round = 0; round < 1000; ++round) {
      const Pair pair;
      pair.local.qp.post(pair.write(1));
      if (round % 2 == 0) pair.reconnect();
    }
    done = true;
  });
  int setbacks = 0;
  for (int64_t last = 0; !done;) {
    const int64_t now = shadowverbs_counter(nullptr, "port_rcv_data");
    if (now < std::exchange(last, now)) ++setbacks;
  }
  CHECK(setbacks == 0);
}

TEST_CASE("small READs are counted alike, whether or not a rule could match them") {
  const auto counts_of_reads = [] {
    const Pair pair;
    const auto names = {"port_xmit_packets", "port_rcv_packets", "port_xmit_data", "port_rcv_data",
                        "rx_read_requests"};
    std::vector<int64_t> counts;
    for (const char* name : names) counts.push_back(-shadowverbs_counter(nullptr, name));
    pair.local.qp.post(std::vector{pair.read(1), pair.read(2), pair.read(3)});
    REQUIRE(pair.local.send_cq.take(3) == ok(1, 3));
    for (auto count = counts.begin(); const char* name : names)
      *count++ += shadowverbs_counter(nullptr, name);
    return counts;
  };
  const std::vector<int64_t> expected{6, 6, 3 * int64_t{kMessageBytes}, 3 * int64_t{kMessageBytes},
                                      3};
  CHECK(counts_of_reads() == expected);
  const Armed rule(R"({"on": "packet", "nth": 1000, "do": "drop"})");
  CHECK(counts_of_reads() == expected);
}

}  // namespace
}  // namespace sv::test
