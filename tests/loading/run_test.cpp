// `shadowverbs run` with one command.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "skip.h"
#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

std::string trace_with(const std::string& extra) {
  return R"({"version": 1, "faults": [{"name": "it's unused", "on": "wr", "do": "qp_error")" +
         extra + "}]}";
}

TEST_CASE("an unprivileged command and its descendants see the device, and nothing is added") {
  const Result result =
      expect(on_device(shell("sh -c ibv_devices")), 0, "shadow0", {.unprivileged = true});
  CHECK(result.err == "");
}

TEST_CASE("the exit status is the command's, or a shell's") {
  const TempFolder folder;
  expect(on_device(shell("exit 7")), 7);
  expect(on_device(shell("kill -KILL $$")), 128 + SIGKILL);
  expect(on_device({"no-such-program"}), 127, "no-such-program: command not found");
  expect(on_device({folder.write("text", "")}), 126, "Permission denied");
  expect({"env", "--ignore-signal=CHLD", shadowverbs_path(), "run", "--", "sh", "-c", "exit 7"}, 7);
}

TEST_CASE("arguments and input reach the command untouched") {
  const Words odd{"", "--", "--help", "[a,b]", "++", "a b", "run", "{port}"};
  for (Words words : {shadowverbs({"run", "--"}), shadowverbs({"run", "--seed", "3"})}) {
    words.insert(words.end(), {"printf", "<%s>"});
    words.insert(words.end(), odd.begin(), odd.end());
    CHECK(run(words).out == "<><--><--help><[a,b]><++><a b><run><{port}>");
  }
  CHECK(run(shadowverbs({"run", "printf", "<%s>", "-v", "[a,b]", "env", "--seed"})).out ==
        "<-v><[a,b]><env><--seed>");
  CHECK(run(on_device({"cat"}), {.input = "text"}).out == "text");
}

TEST_CASE("a mistake in a flag's value names the flag") {
  for (const Words& flag : {Words{"--timeout", "1m"}, Words{"--timeout", "0"}, Words{"--seed", "x"},
                            Words{"--time-scale", "0"}, Words{"--schedule", "soon"}}) {
    expect(on_device({"true"}, flag), 125, "shadowverbs: " + flag[0] + ": ");
  }
  expect(on_device({"true"}, {"--schedule", "LAZY"}), 0);
}

TEST_CASE("a trace from the standard input is spelled out in the line that repeats a run") {
  expect(on_device({"false"}, {"--trace", "-"}), 1, "to repeat: shadowverbs run --trace '{",
         {.input = trace_with("")});
}

TEST_CASE("a time-out spares the children that were there before the run") {
  const std::string script = R"(exec "$0" run --timeout 100ms -- sleep 60 2> >(cat >"$1"))";
  const TempFolder folder;
  const std::string log = folder.write("log", "");
  // The pipe to the last cat closes only when the first has ended.
  run({"sh", "-c", R"(bash -c "$0" "$1" "$2" 3>&1 | cat)", script, shadowverbs_path(), log});
  CHECK(read_file(log).find("failed with status 124") != std::string::npos);
}

TEST_CASE("an ignored hang-up does not end a pair") {
  Words command = on_device({"ibv_rc_pingpong", "-n", "1", "-p", "{port}", "localhost"},
                            {"--server", "kill -HUP $PPID; ibv_rc_pingpong -n 1 -p {port}"});
  command.insert(command.begin(), {"env", "--ignore-signal=HUP"});
  expect(command, 0, "client exited with status 0");
}

TEST_CASE("the command inherits no descriptor, blocked signal or lost setting of ours") {
  const Words probe = shell("ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status");
  CHECK(run(on_device(probe)).out == run(probe).out);
  expect(on_device(shell("echo $LD_PRELOAD $ASAN_OPTIONS")), 0, "libm.so.6:/",
         {.environment = {"LD_PRELOAD=libm.so.6"}});
  const Result nested = run(on_device(on_device(shell("echo $LD_PRELOAD"))));
  CHECK(nested.out.find("preload") == nested.out.rfind("preload"));
}

TEST_CASE("signals are passed on") {
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGUSR1}) {
    const std::string script =
        "trap 'exit 42' " + std::to_string(number) + "; echo ready; while :; do sleep 0.02; done";
    Words command = on_device(shell(script));
    command.insert(command.begin(), {"env", "--default-signal"});
    Process process(command);
    REQUIRE(process.wait_for_output("ready"));
    process.signal(number);
    CHECK(process.wait().status == 42);
  }
}

TEST_CASE("a signal to the whole process group reaches the command once") {
  // The second signal is passed on after the first, so nothing is still to come when it arrives.
  Words command = on_device(
      shell("trap 'echo INT' INT; trap 'exit 0' USR1; echo ready; while :; do sleep 0.02; done"));
  command.insert(command.begin(), {"env", "--default-signal"});
  Process process(command);
  REQUIRE(process.wait_for_output("ready"));
  kill(process.pid(), SIGSTOP);
  kill(-process.pid(), SIGINT);
  REQUIRE(process.wait_for_output("INT"));
  kill(process.pid(), SIGUSR1);
  kill(process.pid(), SIGCONT);
  CHECK(process.wait().out == "ready\nINT\n");
}

TEST_CASE("a time-out stops all that the command started") {
  const Result result = expect(
      on_device(shell("(setsid sleep 600 & echo $!); exec sleep 600"), {"--timeout", "500ms"}), 124,
      "timed out after 500ms");
  if (!result.out.empty()) CHECK(kill(std::stoi(result.out), 0) == -1);
}

TEST_CASE("bad input is refused before the command starts") {
  const TempFolder folder;
  const std::string bad_trace =
      folder.write("bad.json", "{\n  \"version\": 1,\n  \"fauls\": []\n}");
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--trace", bad_trace}, bad_trace + ":3:"},
      {{"--trace", folder / "missing.json"}, "missing.json"},
      {{"--trace", ""}, "--trace"},
      {{"--fabric", ""}, "--fabric"},
      {{"--fabric", "../up"}, "cannot name a fabric"},
      {{"--fabric", std::string(65, 'a')}, "cannot name a fabric"},
      {{"--profile", "no-such"}, "no-such"},
      {{"--schedule", "soon"}, "soon"},
      {{"--seed", "-1"}, "-1"},
      {{"--seed", "1", "--seed", "2"}, "--seed"},
      {{"--timeout", "0"}, "--timeout"},
      {{"--timeout", "long"}, "long"},
      {{"--time-scale", "0"}, "--time-scale"},
      {{"--stop-server"}, "need --server"},
      {{"--server", "true", "--wait-for", "65536"}, "65536"},
      {{"--no-such-flag"}, "--no-such-flag"},
  };
  for (const auto& [options, message] : cases) {
    expect(on_device({"touch", folder / "started"}, options), 125, message);
  }
  CHECK(!std::filesystem::exists(folder / "started"));
  expect(shadowverbs({"run"}), 125, "no command");
}

TEST_CASE("a rule that never fires fails a run that passed, unless it is optional") {
  expect(on_device({"true"}, {"--trace", trace_with("")}), 66, "\"it's unused\" never fired");
  expect(on_device(shell("exit 3"), {"--trace", trace_with("")}), 3);
  expect(on_device({"true"}, {"--trace", trace_with(R"(, "optional": true)")}), 0);
}

TEST_CASE("10,000 rules that never fire take a few lines") {
  std::string rules;
  for (int count = 1; count <= 10000; ++count) {
    rules += R"({"on": "wr", "do": "qp_error", "nth": )" + std::to_string(count) + "},";
  }
  const TempFolder folder;
  const std::string trace =
      folder.write("many.json", R"({"version": 1, "faults": [)" + rules + "]}");
  CHECK(expect(on_device({"true"}, {"--trace", trace}), 66, "and 9980 more").err.size() < 10000);
}

TEST_CASE("a failing run prints a command that repeats it") {
  const Result first = expect(
      on_device({"echo", "it's", "$HOME", ""}, {"--trace", trace_with(""), "--seed", "9"}), 66);
  const std::string lead = "to repeat: ";
  REQUIRE(first.printed(lead));
  const std::string line = first.err.substr(first.err.find(lead) + lead.size());
  const Result second = run(shell("PATH=" + build_path("bin") + ":$PATH; " + line));
  CHECK(second.status == 66);
  CHECK(second.out == "it's $HOME \n");
  CHECK(second.err == first.err);
}

TEST_CASE("a program that cannot be served is told so") {
  expect(on_device({build_path("tests/loading/static_program")}), 0, "is statically linked");
  expect(shadowverbs({"doctor", build_path("tests/loading/static_program")}), 1, "statically");

  // Only root can give a file away. It gives it to nobody, and the file is examined, not run.
  SKIP_UNLESS(geteuid() == 0, "root");
  const TempFolder folder;
  const std::string program = folder.write("program", "");
  REQUIRE(chown(program.c_str(), 65534, 65534) == 0);
  REQUIRE(chmod(program.c_str(), 04700) == 0);
  expect(shadowverbs({"doctor", program}), 1, "is setuid");
}

}  // namespace
}  // namespace sv::test
