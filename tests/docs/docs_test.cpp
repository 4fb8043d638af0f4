// Tries the commands and links of the page that DOC_PAGE names.
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>

#include "page.h"
#include "support/files.h"
#include "support/process.h"

namespace sv::test {
namespace {

namespace fs = std::filesystem;

// What went wrong with each block. They run in order, in a folder that looks like the checkout.
Words failures_of(const std::string& page) {
  const TempFolder folder;
  fs::create_symlink(build_path(""), folder / "build");
  for (const char* part : {"examples", "tests", "traces"}) {
    fs::create_symlink(source_path(part), folder / part);
  }
  const Launch launch{.environment = {"SHADOWVERBS_TMPDIR=" + folder.path(),
                                      "PYTHONPATH=" + build_path("lib/python3/dist-packages"),
                                      "PATH=" + build_path("bin") + ":" + std::getenv("PATH")},
                      .folder = folder.path()};
  Words failures;
  for (const Block& block : blocks_of(page)) {
    if (!block.file.empty()) {
      fs::create_directories(fs::path(folder / block.file).parent_path());
      folder.write(block.file, block.text);
      continue;
    }
    const Result result = run({"bash", "-ec", block.text}, launch);
    const std::optional<std::string> missing = first_missing(block.output, result.out);
    if (result.status == 0 && !missing) continue;
    failures.push_back("line " + std::to_string(block.line) + ": " +
                       (missing ? "it did not print '" + *missing + "'"
                                : "status " + std::to_string(result.status)) +
                       "\n" + block.text + result.out + result.err);
  }
  return failures;
}

fs::path chosen_page() {
  const char* const path = std::getenv("DOC_PAGE");
  return path != nullptr ? path : source_path("README.md");
}

TEST_CASE("DOC_PAGE: its commands do what it says") {
  CHECK_NOTHROW(read_file(chosen_page()));
  for (const std::string& failure : failures_of(read_file(chosen_page()))) {
    FAIL_CHECK(chosen_page().string(), ", ", failure);
  }
}

TEST_CASE("DOC_PAGE: its links lead to files") {
  for (const std::string& link : local_links_of(read_file(chosen_page()))) {
    INFO(link);
    CHECK(fs::exists(chosen_page().parent_path() / link));
  }
}

TEST_CASE("a page that tells the truth passes") {
  CHECK(failures_of("<!-- file: in/a.txt -->\n```text\none  two\nthree\n```\n"
                    "```sh\ntest -s in/a.txt\n(exit 3)  # exits 3\n```\n"
                    "```console\n$ cat \\\n  in/a.txt; false\none t...o\n...\nthree\n```\n"
                    "<!-- not run: it would fail -->\n```sh\nfalse\n```\n")
            .empty());
}

TEST_CASE("a page that does not is found out") {
  for (const char* page :
       {"```sh\nfalse\ntrue\n```\n", "```sh\ntrue # exits 3\n```\n",
        "```sh\nfalse # exits 3\ntrue\n```\n", "- In a list:\n  ```sh\n  false\n  ```\n",
        "```console\n$ echo a b\nb\na\n```\n"}) {
    INFO(std::string(page));
    CHECK(failures_of(page).size() == 1);
  }
}

TEST_CASE("links are read from prose, and not from code") {
  CHECK(local_links_of("[a](a.md#top), [b](#b), [c](https://c), `[](d)`, ![`e`](e.png)") ==
        Words{"a.md", "e.png"});
}

}  // namespace
}  // namespace sv::test
