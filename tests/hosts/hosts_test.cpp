// The device inside all kinds of process.
#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>

#include "skip.h"
#include "support/expect.h"
#include "support/files.h"
#include "support/pair.h"

namespace sv::test {
namespace {

std::string program(const std::string& name) { return build_path("tests/hosts/" + name); }
bool is_built(const std::string& name) { return std::filesystem::exists(program(name)); }

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void check_passed(const Result& result) {
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.printed("every byte is right"));
}

PairResult check_exchange(const Words& host, const Words& options = {}) {
  const TempFolder folder;
  PairResult result = run_pair({.server = host + Words{"listen", folder / "socket"},
                                .client = host + Words{"connect", folder / "socket"},
                                .options = options});
  check_passed(result.server);
  check_passed(result.client);
  return result;
}

const Words kPidNamespace{"unshare", "--user",       "--map-current-user", "--pid",
                          "--fork",  "--mount-proc", "--kill-child"};

bool can_make_namespaces() {
  return run(kPidNamespace + Words{"true"}, {.unprivileged = true}).status == 0;
}

// Old runtimes of the sanitizers cannot start under the address randomisation of new kernels.
Words sanitized(const std::string& name) {
  const Words plainly{"setarch", "--addr-no-randomize"};
  return (run(plainly + Words{"true"}).status == 0 ? plainly : Words{}) + Words{program(name)};
}

TEST_CASE("a plain program") {
  const PairResult result = check_exchange({program("exchange")});
  CHECK(result.server.err.empty());
  CHECK(result.client.out == "side 2: every byte is right\n");
}

TEST_CASE("a fortified program") { check_exchange({program("exchange_fortified")}); }

TEST_CASE("a program that loads libibverbs by dlopen, unloads it, and loads it again") {
  check_exchange({program("plugin_host"), program("libexchange_module.so")});
}

TEST_CASE("a module that is loaded with RTLD_DEEPBIND") {
  for (const char* name : {"libexchange_module.so", "$ORIGIN/libexchange_module.so"}) {
    check_passed(run(on_device({program("deep_host"), name, "fork"})));
  }
}

TEST_CASE("a program that clears its environment, or is not dumpable") {
  check_exchange({"env", "EXCHANGE_CHANGE=clearenv", program("exchange")});
  check_exchange({"env", "EXCHANGE_CHANGE=undumpable", program("exchange")});
}

TEST_CASE("servers that give up their user or their root") {
  SKIP_UNLESS(geteuid() == 0, "root");
  for (const std::string change : {"setuid", "chroot", "chroot,setuid"}) {
    const TempFolder folder;
    const std::string exchange = "EXCHANGE_CHANGE=" + change + " " + program("exchange");
    const std::string socket = folder / "socket";
    const Result result = run(on_device(shell(exchange + " listen " + socket + " & " + exchange +
                                              " connect " + socket + " && wait $!"),
                                        {"--timeout", "30"}));
    check_passed(result);
    CHECK(result.err == "");
  }
}

TEST_CASE("a process ends with its own last thread") {
  const Result result =
      expect(on_device({program("channel"), "pthread_exit"}, {"--timeout", "30"}), 0);
  CHECK(result.out == "the last thread ended\nexit handlers ran\n");
}

TEST_CASE("a program that was started with no way to a device is told why") {
  const Words exchange{program("exchange"), "fork"};
  expect(on_device(Words{"env", "-i"} + exchange), 1, "exchange and what it starts see no device");
  expect(on_device(Words{"env", "-u", "SHADOWVERBS_FABRIC_DIR"} + exchange), 1,
         "no device: SHADOWVERBS_FABRIC_DIR is missing");
  CHECK(expect(on_device({"env", "-i", "/bin/true"}), 0).err == "");
}

TEST_CASE("so is another user's") {
  SKIP_UNLESS(geteuid() == 0, "root");
  // The build tree may be out of that user's reach.
  const TempFolder copy;
  const Words parts{"bin", "share", "lib/shadowverbs", "tests/hosts/exchange"};
  REQUIRE(
      run(Words{"cp", "-rL", "--parents", "-t", copy.path()} + parts, {.folder = build_path("")})
          .status == 0);
  expect({copy / "bin/shadowverbs", "run", "--", "setpriv", "--reuid=65534",
          copy / "tests/hosts/exchange", "fork"},
         1, "a fabric serves only the user who made it");
}

TEST_CASE("and one with a static libibverbs") {
  SKIP_UNLESS(is_built("exchange_static"), "the sanitizer's runtime");
  const std::string reason = "exchange_static has libibverbs linked in statically";
  expect(on_device({program("exchange_static"), "fork"}), 1, reason);
  expect(shadowverbs({"doctor", program("exchange_static")}), 1, reason);
}

TEST_CASE("a fork with memory registered needs ibv_fork_init on an old kernel, and only there") {
  const auto forking = [](const char* habit, bool copies) {
    const std::string trace = R"({"version": 1, "devices": [{"behaviour": {"copy_on_fork": )" +
                              std::string(copies ? "true" : "false") + "}}]}";
    return on_device({program("forker"), habit}, {"--check", "--trace", trace});
  };
  expect(forking("careless", false), 66, "fork-unprepared: the process forks with 1 region");
  CHECK(expect(forking("careless", true), 0).err == "");
  for (const char* habit : {"prepared", "deregistered", "on-demand"}) {
    CHECK(expect(forking(habit, false), 0).err == "");
  }
}

TEST_CASE("a program that forks after opening the device") {
  for (const char* fork_safety : {"RDMAV_FORK_SAFE", "RDMAV_FORK_SAFE=1"}) {
    const Result result = run(on_device({program("exchange"), "fork"}),
                              {.environment = {fork_safety}, .unprivileged = true});
    check_passed(result);
    CHECK(result.printed("side 1"));
    CHECK(result.printed("side 2"));
  }
}

TEST_CASE("AddressSanitizer") {
  SKIP_UNLESS(is_built("exchange_address"), "the sanitizer's runtime");
  check_exchange(sanitized("exchange_address"), {"--check"});
  // A test runner may set options of its own in place of ours.
  check_exchange(Words{"env", "ASAN_OPTIONS=detect_leaks=1"} + sanitized("exchange_address"));
}

TEST_CASE("ThreadSanitizer") {
  SKIP_UNLESS(is_built("exchange_thread"), "the sanitizer's runtime");
  check_exchange(sanitized("exchange_thread"));
  check_exchange(sanitized("exchange_thread"), {"--schedule", "lazy", "--check"});
}

TEST_CASE("valgrind") {
  SKIP_UNLESS(is_installed("valgrind"), "valgrind");
  const PairResult result = check_exchange({"valgrind", "--quiet", "--error-exitcode=9",
                                            "--leak-check=full", "--errors-for-leak-kinds=definite",
                                            "--show-leak-kinds=definite", program("exchange")});
  CHECK(result.server.err == "");
}

TEST_CASE("valgrind finds no leak in a process that stays on the fabric") {
  SKIP_UNLESS(is_installed("valgrind"), "valgrind");
  expect(on_device({"valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full",
                    "--errors-for-leak-kinds=definite,indirect", program("channel")}),
         0);
}

TEST_CASE("valgrind, with the checks and the connection manager") {
  SKIP_UNLESS(is_installed("valgrind"), "valgrind");
  const std::string rping = "valgrind --quiet --error-exitcode=9 rping -a 127.0.0.1 -C 2";
  const Result result =
      run(on_device({"sh", "-c", rping + " -c"}, {"--check", "--server", rping + " -s"}));
  INFO(result);
  CHECK(result.printed("server exited with status 0, client exited with status 0"));
}

TEST_CASE("gdb, with a stop while the peer writes") {
  SKIP_UNLESS(is_installed("gdb"), "gdb");
  const PairResult result = check_exchange(
      {"gdb", "-nx", "-batch", "-return-child-result", "-iex", "set debuginfod enabled off", "-ex",
       "break await_completions", "-ex", "run", "-ex", "continue", "--args", program("exchange")});
  CHECK(result.server.printed("Breakpoint 1, "));
}

TEST_CASE("a seccomp filter that refuses process_vm_writev") {
  check_exchange({program("confine"), program("exchange")});
  check_exchange({program("confine"), program("exchange")}, {"--check"});
  const Result doctor = run(Words{program("confine")} + shadowverbs({"doctor"}));
  INFO(doctor);
  CHECK(doctor.status == 0);
  CHECK(doctor.printed("by /proc/PID/mem"));
}

TEST_CASE("two PID namespaces, in which both sides have the same PID") {
  SKIP_UNLESS(can_make_namespaces(), "user namespaces");
  check_exchange(kPidNamespace + Words{program("exchange")});
}

TEST_CASE("two containers that share only the fabrics' folder") {
  SKIP_UNLESS(can_make_namespaces(), "user namespaces");
  const TempFolder folder;
  const Launch launch{.environment = {"SHADOWVERBS_TMPDIR=" + folder.path()}, .unprivileged = true};
  const auto container = [&](const char* role) {
    return kPidNamespace + Words{"--net", "--ipc", program("confine")} +
           on_device({program("exchange"), role, folder / "socket"}, {"--fabric", "shared"});
  };
  Process server(container("listen"), launch);
  check_passed(run(container("connect"), launch));
  check_passed(server.wait());
}

}  // namespace
}  // namespace sv::test
