// The user decides what matters.
#include "wayward.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("choices");

TEST_CASE("a known bug is accepted by its id, and a new one still fails") {
  const Workplace here;
  const Words calls{"--kind", "call"};
  const Words ids = lines_after(here.explore(calls, wayward("three_ways_and_one"), 66).out, "id: ");
  REQUIRE(ids.size() == 2);
  const Words known = calls + Words{"--suppressions", "known"};
  here.write("known", "\xEF\xBB\xBF# accepted\r\n" + ids[0] + "\r\n");
  const Result rest = here.explore(known, wayward("three_ways_and_one"), 66, "1 accepted");
  CHECK(lines_after(rest.out, "id: ") == Words{ids[1]});
  here.write("known", ids[0] + "\nbug:" + ids[1]);
  here.explore(known, wayward("three_ways_and_one"), 0, "2 accepted");
}

TEST_CASE("a suppression names a function, a source file or a library") {
  const TempFolder folder;
  const auto status_with = [&](const std::string& line) {
    return run(on_device({build_path("examples/u11-buffer-reuse")},
                         {"--check", "--suppressions", folder.write("known", line)}))
        .status;
  };
  for (const std::string pattern : {"^post_send$", "verbs_kit.c", "u11-*-reuse", "*"}) {
    CHECK(status_with("send-buffer-changed:" + pattern) == 0);
  }
  CHECK(status_with("send-buffer-changed:^send") == 66);
  CHECK(status_with("cq-too-small:post_send") == 66);
}

TEST_CASE("a mistake in a suppression file has its line") {
  const TempFolder folder;
  const auto refuses = [&](const std::string& text, const std::string& cause) {
    expect(on_device({"true"}, {"--suppressions", folder.write("known", text)}), 125, cause);
  };
  refuses("\ncrsh:main", "known:2: unknown kind \"crsh\"; did you mean \"crash\"");
  refuses("main", "known:1: expected KIND:PATTERN");
  refuses("hang:", "the pattern is empty");
  refuses("bug:crash-1", "is not a bug's id");
  expect(on_device({"true"}, {"--suppressions", folder / "none"}), 125, "cannot read");
}

TEST_CASE("a deliberate abort can be accepted, and a segfault cannot") {
  const Workplace here;
  here.fail_cqs(wayward("aborts"), 66, place("ABORTS"));
  here.fail_cqs(wayward("aborts"), 0, "1 accepted", {"--accept-aborts"});
  here.fail_cqs(wayward("unchecked"), 66, "1 bug", {"--accept-aborts"});
}

TEST_CASE("kinds, verbs and processes can be chosen and skipped") {
  const Workplace here;
  const Words program = wayward("unchecked");
  here.explore({"--kind", "timings", "--seeds", "0"}, program, 0, "no fault was tried");
  here.explore({"--skip-kind", "timings", "--skip-verb", "ibv_create_cq"}, program, 0, "no bug");
  here.fail_cqs(program, 0, "no fault was tried", {"--skip-process", "wayward"});
  here.fail_cqs(program, 66, "1 bug", {"--process", "wayward"});
  here.fail_cqs(program, 125, "did you mean \"wayward\"", {"--process", "waywart"});
  here.explore({"--kind", "fault"}, program, 125, "did you mean \"faults\"");
}

TEST_CASE("a call that cannot fail is failed only when asked") {
  const Workplace here;
  here.explore({"--kind", "faults", "--junit", "usual.xml"}, wayward("nothing"), 0);
  here.explore({"--kind", "infallible", "--junit", "asked.xml"}, wayward("nothing"), 0);
  CHECK(occurrences(read_file(here / "usual.xml"), "ibv_dealloc_pd") == 0);
  CHECK(occurrences(read_file(here / "asked.xml"), "ibv_dealloc_pd") == 1);
}

TEST_CASE("a leak has the stack that made it and the destroy that was refused") {
  const Result noted = expect(on_device(wayward("leaks"), {"--check"}), 0, "(1 region), made here");
  INFO(noted);
  CHECK(noted.printed(place("MAKES")));
  CHECK(noted.printed("the destroy was refused at leaks ("));
  CHECK(noted.printed(place("REFUSED")));
  expect(on_device(wayward("leaks"), {"--fail-on-leaks"}), 66, "finding objects-leaked");
  expect(on_device(wayward("nothing"), {"--fail-on-leaks"}), 0);
}

TEST_CASE("a command that never used the device can be made to fail") {
  expect(on_device({"true"}, {"--require-device"}), 66, "no process used the RDMA device");
  expect(on_device(wayward("nothing"), {"--require-device"}), 0);
}

}  // namespace
}  // namespace sv::test
