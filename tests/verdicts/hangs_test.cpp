// A hang shows where each thread is.
#include <csignal>

#include "wayward.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("hangs");

TEST_CASE("a deadlock is told at once, with the culprit first and idle threads folded") {
  const Result result = Workplace().fail_cqs(shell(line_of(wayward("deadlock")) + "; true"), 66,
                                             "nothing is left to wake one", {"--timeout", "1000"});
  INFO(result);
  CHECK(result.printed("the command hung in deadlock ("));
  CHECK(result.out.find(place("LOCKS")) < result.out.find("each of 3 threads"));
  CHECK(occurrences(result.out, "await_async_event") == 1);
}

TEST_CASE("a program that waits for its alarm is not deadlocked") {
  Workplace().fail_cqs(wayward("awaits_alarm"), 0, "no bug");
}

TEST_CASE("a loop is shown in its own function") {
  const Words fail{"--trace", R"({"version": 1, "faults": [{"on": "call", "do": "errno",
      "errno": "ENOMEM", "match": {"verb": "ibv_create_cq"}, "times": 1, "optional": true}]})"};
  const Result result = expect(on_device(wayward("spins"), fail + Words{"--timeout", "2"}), 124,
                               "the main thread runs in a loop");
  CHECK(result.printed(" spins ("));
}

TEST_CASE("the budget bounds the first run") {
  const TempFolder folder;
  expect(shadowverbs({"explore", "--budget", "1", "--", "sleep", "1000"}), 124,
         "had not ended when --budget ran out",
         {.timeout = std::chrono::seconds(45), .folder = folder.path()});
}

TEST_CASE("an event of the connection manager that is not acknowledged is named") {
  const Result result = Workplace().explore({}, wayward("unacknowledged"), 124,
                                            "rdma_destroy_id waits: the id's REJECTED event");
  INFO(result);
  CHECK(result.printed("finding events-unacknowledged"));
  CHECK(result.printed(place("DESTROYS")));
  CHECK(result.printed(place("TAKES")));
  CHECK(result.printed("1 bug in "));

  const Process plain(on_device(wayward("unacknowledged")));
  CHECK(plain.wait_for_output("never passed to rdma_ack_cm_event"));
}

TEST_CASE("another thread may acknowledge it meanwhile") {
  const Result result = expect(on_device(wayward("acknowledged_elsewhere"), {"--check"}), 0);
  CHECK(!result.printed("rdma_ack_cm_event"));
}

}  // namespace
}  // namespace sv::test
