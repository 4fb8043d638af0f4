// The calls of <shadowverbs/control.h>.
#include <doctest/doctest.h>

#include <thread>

#include "armed.h"
#include "fixture/pair.h"

namespace sv::test {
namespace {

using namespace fixture;

bool says(std::string_view text) {
  return std::string_view(shadowverbs_error()).find(text) != std::string::npos;
}

TEST_CASE("a rule holds from the line that arms it to the line that disarms it") {
  const Pair pair;
  pair.local.qp.post(pair.write(1));
  REQUIRE(pair.local.send_cq.take(1) == ok(1));
  {
    const Armed rule(
        R"({"on": "call", "match": {"verb": "ibv_post_send"}, "do": "errno", "errno": "EIO"})");
    CHECK(rule.fired() == 0);
    CHECK(pair.local.qp.try_post(pair.write(2)) == EIO);
    CHECK(rule.fired() == 1);
  }
  CHECK(pair.local.qp.try_post(pair.write(2)) == 0);
}

TEST_CASE("waiting ends when another thread makes the rule fire, or says why it did not") {
  const Pair pair;
  const Armed rule(R"({"on": "wr", "match": {"opcode": "RDMA_READ"}, "do": "qp_error"})");
  pair.local.qp.post(pair.write(1));
  CHECK(shadowverbs_wait(rule.id(), 10) == -1);
  CHECK(errno == ETIMEDOUT);
  CHECK(says("no WR matched its \"opcode\""));

  std::thread reader([&] { pair.local.qp.post(pair.read(2)); });
  CHECK(shadowverbs_wait(rule.id(), -1) == 0);
  reader.join();
}

TEST_CASE("bad arguments are refused with their cause") {
  CHECK(shadowverbs_active() == 1);
  CHECK(shadowverbs_arm(R"({"on": "packet", "do": "dorp"})") == -1);
  CHECK(errno == EINVAL);
  CHECK(says(R"(shadowverbs_arm:1:24: "do": unknown action "dorp"; did you mean "drop"?)"));
  CHECK(shadowverbs_arm(nullptr) == -1);
  CHECK(shadowverbs_arm("[]") == -1);
  CHECK(shadowverbs_disarm(-1) == -1);
  CHECK(errno == ENOENT);
  CHECK(shadowverbs_counter(nullptr, "out_of_bufer") == -1);
  CHECK(says("out_of_buffer"));
  CHECK(shadowverbs_counter("mlx5_0", "out_of_buffer") == -1);
  CHECK(says("unknown device"));
}

}  // namespace
}  // namespace sv::test
