// The page, as Chromium draws it.
#include <unistd.h>

#include <filesystem>

#include "programs.h"
#include "skip.h"

namespace sv::test {
namespace {

// What the script has put into <main>. It must have logged no error.
std::string drawn(const TempFolder& folder, const std::string& page) {
  Words command{"chromium",
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--enable-logging=stderr",
                "--user-data-dir=" + folder / "profile",
                "--dump-dom"};
  if (geteuid() == 0) command.emplace_back("--no-sandbox");
  command.push_back("file://" + page);
  const Result result = run(command);
  INFO(result.err);
  REQUIRE(result.status == 0);
  CHECK(!contains(result.err, "CONSOLE"));
  const size_t start = result.out.find("<main>");
  return result.out.substr(start, result.out.find("</main>") - start);
}

TEST_SUITE("page") {
  TEST_CASE("the verdict and the first cause are on top, after a million events") {
    SKIP_UNLESS(is_installed("chromium"), "chromium");
    const TempFolder folder;
    run(on_device(traffic({"flood", "200000", "kill"}), {"--report", folder / "run.html"}));
    CHECK(std::filesystem::file_size(folder / "run.html") < 1'000'000);
    const std::string page = drawn(folder, folder / "run.html");
    const std::string top = page.substr(0, page.find("</header>"));
    CHECK(contains(top, "<h1 class=\"\">Crashed</h1>"));
    CHECK(contains(top, "REM_ACCESS_ERR"));
    CHECK(contains(page, "arrow far response failed\">NAK: access error"));
    CHECK(contains(page, "retire unsignaled RDMA_WRITE"));
    CHECK(contains(page, "<path class=\"edge\""));
    CHECK(contains(page, "The log kept "));
    CHECK(!contains(page, "NaN"));
    CHECK(!contains(page, "undefined"));
  }

  TEST_CASE("a user's text stays text") {
    SKIP_UNLESS(is_installed("chromium"), "chromium");
    const TempFolder folder;
    run(on_device({"true", "</script><!--<script><img src=x>\xff"},
                  {"--report", folder / "run.html"}));
    const std::string page = drawn(folder, folder / "run.html");
    CHECK(contains(page, "Passed"));
    CHECK(contains(page, "&lt;/script&gt;&lt;!--&lt;script&gt;&lt;img src=x&gt;"));
    CHECK(!contains(page, "<img"));
  }

  TEST_CASE("a stored report of version 1 is drawn") {
    SKIP_UNLESS(is_installed("chromium"), "chromium");
    const TempFolder folder;
    run(shadowverbs(
        {"report", source_path("tests/promises/0.1.0/report.json"), "-o", folder / "old.html"}));
    const std::string page = drawn(folder, folder / "old.html");
    CHECK(contains(page, "Timed out"));
    CHECK(contains(page, "u8-arm-race.c:"));
    CHECK(contains(page, "When time was up"));
    CHECK(contains(page, "1 decision"));
  }
}

}  // namespace
}  // namespace sv::test
