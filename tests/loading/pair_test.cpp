// `shadowverbs run --server`.
#include "support/pair.h"

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

Words without_waiting(const std::string& server, const std::string& client, Words options = {}) {
  options.insert(options.end(), {"--wait-for", "nothing", "--server", server});
  return on_device(shell(client), options);
}

TEST_CASE("the client starts once a slow server listens on TCP, and output is labelled") {
  for (const char* wait_for : {"any", "{port}"}) {
    const Result result = expect(
        on_device({"ibv_rc_pingpong", "-n", "5", "-p", "{port}", "localhost"},
                  {"--server", "sleep 0.3; ibv_rc_pingpong -n 5 -p {port}; true", "--wait-for",
                   wait_for}),
        0, "server exited with status 0, client exited with status 0", {.unprivileged = true});
    CHECK(result.printed("[server] 5 iters"));
    CHECK(result.printed("[client] 5 iters"));
  }
}

TEST_CASE("the client starts once the server listens through the connection manager") {
  expect(on_device({"rping", "-c", "-a", "127.0.0.1", "-C", "2", "-v"},
                   {"--server", "sleep 0.3; rping -s -a 127.0.0.1 -C 2"}),
         0, "[client] ping data", {.unprivileged = true});
}

TEST_CASE("another program's listener is not taken for the server's") {
  Process waiting(on_device({"echo", "started"}, {"--server", "echo up; exec sleep 600"}));
  REQUIRE(waiting.wait_for_output("[server] up"));
  const uint16_t port = free_port();
  const Words pingpong{"ibv_rc_pingpong", "-n", "1", "-p", std::to_string(port)};
  const Process stranger(on_device(pingpong));
  REQUIRE(stranger.wait_until([&] { return is_listening(port); }));
  run({"sleep", "0.2"});
  waiting.signal(SIGTERM);
  const Result result = waiting.wait();
  INFO(result);
  CHECK(result.status == 128 + SIGTERM);
  CHECK(!result.printed("[client]"));
}

TEST_CASE("a server that never listens is reported") {
  expect(on_device({"true"}, {"--server", "exit 4"}), 4, "before it listened");
  expect(on_device({"true"}, {"--server", "true"}), 125, "before it listened");
  expect(on_device({"true"}, {"--server", "sleep 600", "--timeout", "100ms"}), 124, "timed out");
  const Process waiting(on_device({"true"}, {"--server", "sleep 600"}));
  CHECK(waiting.wait_for_output("still waiting for the server to listen"));
}

TEST_CASE("a reader that stalls holds up neither --timeout nor SIGTERM") {
  const TempFolder folder;
  const std::string stalled = "mkfifo out; exec 3<>out; exec \"$@\" >out";
  const auto with_stalled_reader = [&](const Words& options) {
    std::filesystem::remove(folder / "out");
    Words words{"sh", "-c", stalled, "sh"};
    std::ranges::copy(without_waiting("yes", "head -c 65536 /dev/zero; >full; sleep 600", options),
                      std::back_inserter(words));
    return words;
  };
  expect(with_stalled_reader({"--timeout", "1"}), 124, "timed out", {.folder = folder.path()});
  std::filesystem::remove(folder / "full");
  Process pair(with_stalled_reader({}), {.folder = folder.path()});
  REQUIRE(pair.wait_until([&] { return std::filesystem::exists(folder / "full"); }));
  pair.signal(SIGTERM);
  CHECK(pair.wait().status == 128 + SIGTERM);
}

TEST_CASE("the status is that of a crash, or else of the side that failed") {
  expect(without_waiting("exit 3", "true"), 3, "server exited with status 3");
  expect(without_waiting("true", "exit 5"), 5, "client exited with status 5");
  expect(without_waiting("exit 3", "sleep 0.1; kill -KILL $$"), 128 + SIGKILL, "(SIGKILL)");
  expect(without_waiting("sleep 0.1; exit 3", "true"), 3);
  // The client ends once the server has been reaped.
  const TempFolder folder;
  expect(without_waiting(
             "echo $$ >new; mv new pid; exit 3",
             "until [ -e pid ] && ! kill -0 $(cat pid); do sleep 0.05; done; sleep 0.2; exit 255"),
         3, "", {.folder = folder.path()});
}

TEST_CASE("a server that is left waiting is stopped, and that is no failure") {
  expect(without_waiting("sleep 600", "exit 5"), 5, "server was stopped");
  expect(without_waiting("sleep 600", "true", {"--stop-server"}), 0, "server was stopped");
  expect(on_device({"no-such-program"}, {"--server", "sleep 600", "--wait-for", "nothing"}), 127);
}

TEST_CASE("no output is lost or moved to the other stream") {
  const Result result = run(without_waiting("printf unfinished >&2", "seq 50000"));
  CHECK(result.err.starts_with("[server] unfinished\n"));
  std::string expected;
  for (int line = 1; line <= 50000; ++line) expected += "[client] " + std::to_string(line) + "\n";
  CHECK((result.out == expected));
}

}  // namespace
}  // namespace sv::test
