// What `run` prints, and the status that it gives.
#include <csignal>

#include "programs.h"

namespace sv::test {
namespace {

TEST_CASE("a passing run is quiet, though a completion failed in it") {
  const Result result = run(on_device(traffic({"opcodes"})));
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.err.empty());
}

TEST_CASE("a failing run explains itself") {
  const Result result = run(on_device({"sh", "-c", traffic({})[0] + " opcodes; exit 3"}));
  INFO(result);
  CHECK(result.status == 3);
  CHECK(result.printed("REM_ACCESS_ERR"));
  CHECK(result.printed("verbs_kit.c:"));
}

TEST_CASE("-v explains while the command still runs, and only once") {
  Process process(on_device({"sh", "-c", traffic({})[0] + " opcodes; exec sleep 100"}, {"-v"}));
  REQUIRE(process.wait_for_output("REM_ACCESS_ERR"));
  process.signal(SIGTERM);
  const Result result = process.wait();
  INFO(result);
  CHECK(occurrences(result.err, "QP 1\n") == 1);
}

TEST_CASE("a finding has its id, source line and fix, and its repeats are folded") {
  const Result result = run(on_device(example("u11-buffer-reuse"), {"--check"}));
  INFO(result);
  CHECK(result.status == 66);
  CHECK(occurrences(result.err, "finding send-buffer-changed: ") == 1);
  CHECK(result.printed("verbs_kit.c:"));
  CHECK(result.printed("fix: Leave the buffer alone"));
  CHECK(result.printed("--check found send-buffer-changed (4 times)"));
  CHECK(result.printed("to repeat: shadowverbs run --check -- "));
}

TEST_CASE("a suppressed finding is silent and passes") {
  const Result result = run(on_device(
      example("u11-buffer-reuse"), {"--check", "--suppress", "cq-too-small,send-buffer-changed"}));
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.err.empty());
}

TEST_CASE("a note is shown and passes") {
  const Result result = run(on_device(traffic({"opcodes"}), {"--check"}));
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.printed("note objects-leaked: "));
}

TEST_CASE("a run on a kept fabric is not blamed for an earlier one's findings") {
  const std::string script =
      "eval \"$(\"$0\" env --fabric \"$1\")\"\n"
      "\"$0\" run --fabric \"$1\" --check -- \"$2\"; first=$?\n"
      "\"$0\" run --fabric \"$1\" --check -- \"$2-fixed\"; second=$?\n"
      "\"$0\" run --fabric \"$1\" --check -- \"$2\"; echo $first $second $?";
  const TempFolder store;
  const Result result =
      run({"sh", "-c", script, shadowverbs_path(), "kept", example("u11-buffer-reuse")[0]},
          {.environment = {"SHADOWVERBS_TMPDIR=" + store.path()}});
  INFO(result);
  CHECK(result.out == "66 0 66\n");
}

TEST_CASE("--timeout says what each queue was waiting for") {
  const Result result = run_until_stalled({});
  INFO(result);
  CHECK(result.status == 124);
  CHECK(result.printed("send queue: 1 WR waiting for the peer to post a receive"));
  CHECK(result.printed("receive queue: 3 receives waiting for the peer to send"));
  CHECK(result.printed("receive queue: no receive is posted"));
}

TEST_CASE("a bad flag is refused before the command starts") {
  const auto refusal = [](const Words& flags) {
    const Result result = run(on_device({"echo", "started"}, flags));
    CHECK(result.status == 125);
    CHECK(result.out.empty());
    return result.err;
  };
  CHECK(contains(refusal({"--suppress", "cq-to-small"}), "did you mean \"cq-too-small\""));
  CHECK(contains(refusal({"--report", "run.txt"}), ".json or .html"));
  CHECK(contains(refusal({"--report", "/nonexistent/run.json"}), "No such file or directory"));
  CHECK(contains(refusal({"--pcap", "/"}), "Is a directory"));
  CHECK(contains(refusal({"--pcap", ""}), "is empty"));
  CHECK(contains(refusal({"--report", "run.geojson"}), ".json or .html"));
  CHECK(contains(refusal({"--report", "/tmp/a.json", "--timeline", "/tmp/a.json"}), "two outputs"));
}

TEST_CASE("a report is never an earlier run's, and its loss does not hide a failure") {
  const TempFolder folder;
  const std::string old = folder.write("old.json", "stale");
  CHECK(run(on_device({"/nonexistent"}, {"--report", old})).status == 127);
  CHECK(read_file(old).empty());
  const Result lost =
      run(on_device({"sh", "-c", "rm $0; mkdir $0; exit 3", old}, {"--report", old}));
  CHECK(lost.status == 3);
  CHECK(lost.printed("cannot write"));
}

}  // namespace
}  // namespace sv::test
