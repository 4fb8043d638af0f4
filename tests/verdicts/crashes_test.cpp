// A crash is seen wherever it happens, and named by its place.
#include <csignal>

#include "wayward.h"

namespace sv::test {
namespace {

Words harnessed(const Words& command) { return shell(line_of(command) + "|| exit 1"); }

Result checked(const Words& command, int status, const std::string& text) {
  return expect(on_device(command, {"--check"}), status, text);
}

// Old runtimes of the sanitizers cannot start under the address randomisation of new kernels.
Words sanitized(const std::string& name, const std::string& sanitizer) {
  const Words plainly{"setarch", "--addr-no-randomize"};
  return (run(plainly + Words{"true"}).status == 0 ? plainly : Words{}) +
         wayward(name, "wayward_" + sanitizer);
}

void check_found_behind(const Words& command) {
  const Result result = Workplace().fail_cqs(command, 66, "1 bug in ");
  INFO(result);
  CHECK(result.printed("wayward crashed (SIGSEGV) in look_inside ("));
  CHECK(result.printed(place("UNCHECKED")));
  CHECK(result.printed(place("LOOKS")));
}

TEST_SUITE("crashes") {
  TEST_CASE("a crash behind a shell is a bug, with its line") {
    check_found_behind(harnessed(wayward("unchecked")));
    check_found_behind(shell(line_of(wayward("unchecked")) + "; true"));
  }

  TEST_CASE("run keeps its status, and names the program, the signal and the stack") {
    const Result result = checked(harnessed(wayward("segfault")), 1, "crashed with SIGSEGV");
    CHECK(result.printed("wayward, process 1 (pid "));
    CHECK(result.printed(place("SEGFAULTS")));
    checked(wayward("segfault"), 128 + SIGSEGV, place("SEGFAULTS"));
    checked(wayward("in_thread"), 128 + SIGSEGV, "in the thread \"worker\"");
    checked(wayward("bad_call"), 128 + SIGSEGV, place("CALLS"));
    checked(wayward("overflow"), 128 + SIGSEGV, "by overflow (");
  }

  TEST_CASE("two assertions are two bugs, though one helper aborts for both") {
    const Result result = Workplace().fail_cqs(wayward("checks_twice"), 66, "2 bugs in ");
    INFO(result);
    CHECK(occurrences(result.out, "crashed (SIGABRT) in checks_twice (") == 2);
  }

  TEST_CASE("a crash in our stand-in for a libc function is shown under that function's name") {
    const Result result = checked(wayward("bad_free"), 128 + SIGSEGV, place("FREES_NO_BLOCK"));
    INFO(result);
    CHECK(result.printed("at free ("));
  }

  TEST_CASE("a plain run, and SIGKILL, say only that the process ended") {
    const Result plain = expect(on_device(harnessed(wayward("segfault"))), 1, "ended without");
    CHECK(!plain.printed("SIGSEGV"));
    checked(harnessed(wayward("killed")), 1, "ended without calling exit");
  }

  TEST_CASE("the program's own handlers run, and it sees no other") {
    CHECK(checked(wayward("handled"), 128 + SIGSEGV, "own handler").printed(place("SEGFAULTS")));
    CHECK(checked(wayward("recovers"), 0, "").err.empty());
    Workplace().fail_cqs(wayward("recovers"), 0, "no bug");
    Workplace().fail_cqs(wayward("hushed"), 66, place("UNCHECKED"));
  }

  TEST_CASE("a crash that the tests expect is no bug") {
    Workplace().fail_cqs(wayward("death_test"), 0, "no bug");
  }

  TEST_CASE("a SIGPIPE after a peer's clean error is no bug") {
    const Result result = Workplace().fail_cqs(wayward("peers"), 0, "no bug");
    CHECK(!result.printed("no fault was tried"));
  }

  TEST_CASE("inlined functions have frames, and a bug's id is the same in another build") {
    const Result plain = Workplace().fail_cqs(wayward("unchecked"), 66);
    const Result optimised = Workplace().fail_cqs(wayward("unchecked", "wayward_optimised"), 66);
    CHECK(optimised.printed("at look_inside ("));
    CHECK(optimised.printed("by unchecked ("));
    REQUIRE(lines_after(plain.out, "id: ").size() == 1);
    CHECK(lines_after(plain.out, "id: ") == lines_after(optimised.out, "id: "));
  }

  TEST_CASE("a stripped program has files and offsets, until its debug file is beside it") {
    const TempFolder folder;
    const std::string program = folder / "bare";
    const std::string debug = folder / "bare.debug";
    expect({"objcopy", "--only-keep-debug", wayward("")[0], debug}, 0);
    expect({"objcopy", "--strip-all", "--add-gnu-debuglink=" + debug, wayward("")[0], program}, 0);
    checked({program, "segfault"}, 128 + SIGSEGV, place("SEGFAULTS"));
    std::filesystem::remove(debug);
    checked({program, "segfault"}, 128 + SIGSEGV, "    at " + program + "+0x");
  }
}

TEST_SUITE("launchers") {
  TEST_CASE("a crash behind Python is a bug") {
    if (lacks("python3")) return;
    check_found_behind(
        Words{"python3", "-c",
              "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]) != 0)"} +
        wayward("unchecked"));
  }

  TEST_CASE("a crash behind mpiexec is a bug, and has its rank") {
    if (lacks("mpiexec.hydra")) return;
    const Words job = Words{"mpiexec.hydra", "-n", "2"} + wayward("unchecked");
    check_found_behind(job);
    Workplace().fail_cqs(job, 66, "wayward, rank 1 (pid ", {"--rank", "1"});
  }
}

TEST_SUITE("sanitizers") {
  TEST_CASE("AddressSanitizer still reports, and what it finds is a bug") {
    if (lacks(wayward("", "wayward_address")[0])) return;
    checked(sanitized("segfault", "address"), 1, "ERROR: AddressSanitizer: SEGV");
    Workplace().fail_cqs(harnessed(sanitized("stale_read", "address")), 66, place("STALE"));
  }

  TEST_CASE("ThreadSanitizer's thread leak after a clean error is no bug") {
    if (lacks(wayward("", "wayward_thread")[0])) return;
    Workplace().fail_cqs(sanitized("thread_left", "thread"), 0, "no bug");
    checked(sanitized("segfault", "thread"), 66, "ThreadSanitizer: SEGV");
  }
}

TEST_SUITE("debuggers") {
  TEST_CASE("gdb stops at the crash") {
    if (lacks("gdb")) return;
    checked(Words{"gdb", "-nx", "-batch", "-ex", "run", "--args"} + wayward("segfault"), 0,
            "in look_inside (cq=0x0)");
  }

  TEST_CASE("valgrind reports the bad read") {
    if (lacks("valgrind")) return;
    checked(Words{"valgrind", "-q", "--leak-check=no"} + wayward("segfault"), 128 + SIGSEGV,
            "Invalid read of size 4");
  }
}

}  // namespace
}  // namespace sv::test
