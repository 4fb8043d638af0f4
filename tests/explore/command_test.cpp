// `shadowverbs explore`, as a user runs it.
#include <csignal>
#include <filesystem>

#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

std::string example(const std::string& name) { return build_path("examples/" + name); }

Words explore(Words options, const Words& command) {
  options.insert(options.begin(), "explore");
  options.emplace_back("--");
  options.insert(options.end(), command.begin(), command.end());
  return shadowverbs(options);
}

Words files_in(const std::string& folder, std::string_view extension) {
  Words files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  return files;
}

std::string xpath(const std::string& file, const std::string& query) {
  const std::string out = expect({"xmllint", "--xpath", query, file}, 0).out;
  return out.substr(0, out.find_last_not_of('\n') + 1);
}

TEST_CASE("a bug is saved as a trace that repeats it, and that the fixed program passes") {
  const TempFolder folder;
  const Launch there{.folder = folder.path()};
  const Result found =
      expect(explore({"--max-bugs", "1", "--junit", "j.xml"}, {example("u5-flush-after-free")}), 66,
             "bug 1: the command crashed", there);
  CHECK(found.printed("!connection->freed"));

  const std::string bugs = folder / "shadowverbs-bugs";
  const Words traces = files_in(bugs, ".json");
  REQUIRE(traces.size() == 1);
  CHECK(files_in(bugs, ".html").size() == 1);
  CHECK(files_in(bugs, ".log").size() == 1);
  CHECK(read_file(traces[0]).find("\"site\"") == std::string::npos);
  expect(on_device({example("u5-flush-after-free")}, {"--trace", traces[0]}), 128 + SIGABRT);
  expect(on_device({example("u5-flush-after-free-fixed")}, {"--trace", traces[0]}), 1,
         "a connection failed");

  CHECK(xpath(folder / "j.xml", "count(//testcase/failure)") == "1");
  CHECK(xpath(folder / "j.xml", "count(//testcase) = //testsuite/@tests") == "true");
  CHECK(xpath(folder / "j.xml", "count(//skipped) = //testsuite/@skipped") == "true");
}

TEST_CASE("a correct program has no bug, and leaves no file") {
  const TempFolder folder;
  expect(explore({"--jobs", "2", "--timeout", "60"}, {example("u11-buffer-reuse-fixed")}), 0,
         "no bug in ", {.environment = {"TMPDIR=" + folder.path()}, .folder = folder.path()});
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("a server and its client are explored together") {
  const TempFolder folder;
  expect(
      explore({"--max-bugs", "1", "--wait-for", "nothing", "--server", example("f3-late-receives")},
              {example("u1-never-signaled-fixed")}),
      66, "rnr-without-retries", {.folder = folder.path()});
}

TEST_CASE("a forced RNR error is no evidence that a receive can be late") {
  const TempFolder folder;
  expect(explore({"--kind", "wr"}, {example("f3-late-receives")}), 0, "no bug in ",
         {.folder = folder.path()});
}

TEST_CASE("the budget ends the search, and a user's text stays text in the XML") {
  const TempFolder folder;
  expect(explore({"--budget", "1ms", "--junit", folder / "j.xml"},
                 {example("u1-never-signaled-fixed"), "<a b=\"&\">\x01\xff"}),
         0, "more were not made (see --budget)");
  CHECK(xpath(folder / "j.xml", "string(//testcase/@classname)").find("<a b=\"&\">") !=
        std::string::npos);
  CHECK(xpath(folder / "j.xml", "count(//testcase[not(skipped)])") == "1");
}

TEST_CASE("a program whose name no trace can hold is explored all the same") {
  const TempFolder folder;
  for (const std::string& name : {std::string("a\xff"), std::string(100, 'n')}) {
    std::filesystem::copy_file(example("u3-failed-opcode"), folder / name);
    expect(explore({"--max-bugs", "1", "--seeds", "0"}, {folder / name}), 66, "bug 1",
           {.folder = folder.path()});
  }
}

TEST_CASE("a command that fails by itself gives its own status") {
  const TempFolder folder;
  const Launch there{.folder = folder.path()};
  expect(explore({}, shell("echo oops; exit 3")), 3, "> oops", there);
  expect(explore({}, {"/nonexistent"}), 127, "/nonexistent", there);
  expect(explore({"--junit", "j.xml"}, {"true"}), 125, "never used the RDMA device", there);
  CHECK(xpath(folder / "j.xml", "count(//testcase/error)") == "1");
}

TEST_CASE("a bad flag is refused") {
  expect(shadowverbs({"explore"}), 125, "no command");
  expect(explore({"--jobs", "0"}, {"true"}), 125, "--jobs must be");
  expect(explore({"--budget", "soon"}, {"true"}), 125, "--budget: 'soon'");
  expect(explore({"--junit", "/nonexistent/j.xml"}, {"true"}), 125, "cannot write");
  expect(explore({"-o", "/dev/null/bugs"}, {"true"}), 125, "cannot write in");
}

TEST_CASE("a signal ends the search and the run in hand") {
  const TempFolder folder;
  Process search(explore({}, shell("echo $$ >pid.new; mv pid.new pid; exec sleep 100")),
                 {.folder = folder.path()});
  REQUIRE(search.wait_until([&] { return std::filesystem::exists(folder / "pid"); }));
  search.signal(SIGTERM);
  CHECK(search.wait().status == 128 + SIGTERM);
  CHECK(kill(std::stoi(read_file(folder / "pid")), 0) != 0);
}

TEST_CASE("a terminal gets a progress bar, and a pipe does not") {
  const std::string line = "'" + shadowverbs_path() + "' explore --budget 1ms --timeout 60 -- '" +
                           example("u1-never-signaled-fixed") + "'";
  expect({"script", "-qec", line, "/dev/null"}, 0, "[....................] 0/1",
         {.environment = {"TERM=xterm", "SHELL=/bin/sh"}});
  CHECK(expect(shell(line), 0).err.empty());
}

}  // namespace
}  // namespace sv::test
