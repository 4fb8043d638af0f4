// What was written against a release, or stored by it, works with this build.
#include <filesystem>
#include <iterator>
#include <sstream>

#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

std::string released(const std::string& name) {
  return source_path("tests/promises/0.1.0/" + name);
}

std::vector<Words> rows_of(const std::string& name) {
  std::vector<Words> rows;
  std::istringstream lines(read_file(released(name)));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    rows.emplace_back(std::istream_iterator<std::string>(words),
                      std::istream_iterator<std::string>());
  }
  REQUIRE(!rows.empty());
  return rows;
}

std::vector<std::filesystem::path> json_files(const std::string& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(released(folder))) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  REQUIRE(!files.empty());
  return files;
}

std::string example(const std::string& name) { return build_path("examples/" + name); }

TEST_CASE("each flag is still taken, with a value if it had one") {
  // The parser names every word that it has no use for.
  for (Words words : rows_of("flags.txt")) {
    words.emplace_back("--no-such-flag");
    if (words[0] == "validate" || words[0] == "report") words.emplace_back("file");
    expect(shadowverbs(words), 125, "argument was not expected: --no-such-flag (");
  }
}

TEST_CASE("each finding can still be suppressed by its id") {
  Words options{"--check"};
  for (const Words& row : rows_of("findings.txt")) {
    options.insert(options.end(), {"--suppress", row[0]});
  }
  expect(on_device({example("u11-buffer-reuse")}, options), 0);
}

TEST_CASE("the exit statuses mean what they did") {
  expect(on_device(shell("exit 7")), 7);
  expect(on_device(shell("kill -SEGV $$"), {"--check"}), 139);
  expect(on_device({example("u11-buffer-reuse")}, {"--check"}), 66);
  expect(on_device({"true"}, {"--trace", "packet-loss"}), 66);
  expect(on_device({"sleep", "100"}, {"--timeout", "50ms"}), 124);
  expect(on_device({"true"}, {"--trace", "{"}), 125);
  expect(on_device({"/dev/null"}), 126);
  expect(on_device({"/nonexistent"}), 127);
}

TEST_CASE("the environment has the variables that launchers pass on") {
  const TempFolder store;
  const Result result =
      expect(on_device({"env"}), 0, "SHADOWVERBS_FABRIC_DIR=" + store.path() + "/shadowverbs-",
             {.environment = {"SHADOWVERBS_TMPDIR=" + store.path()}});
  for (const char* name : {"SYSFS_PATH=", "RDMAV_DRIVERS=", "LD_PRELOAD="}) {
    CHECK(result.printed(name));
  }
}

TEST_CASE("each trace opens, and means what the shipped one of its name does") {
  for (const auto& file : json_files("traces")) {
    const Result stored = expect(shadowverbs({"validate", "--print", file}), 0);
    CHECK(stored.out == expect(shadowverbs({"validate", "--print", file.stem()}), 0).out);
  }
}

TEST_CASE("each profile gives a device, by its file and by its name") {
  for (const auto& file : json_files("traces/profiles")) {
    expect(on_device({"ibv_devinfo"}, {"--profile", file}), 0, "PORT_ACTIVE");
    expect(on_device({"ibv_devinfo"}, {"--profile", file.stem()}), 0, "PORT_ACTIVE");
  }
}

TEST_CASE("each scenario gives the result that it expects") {
  expect(shadowverbs({"replay", released("traces/scenarios")}), 0, "",
         {.timeout = std::chrono::seconds(600)});
}

TEST_CASE("a report opens whole") {
  const TempFolder folder;
  expect(shadowverbs({"report", released("report.json")}), 0, "finding wait-with-completions: ");
  expect(shadowverbs({"report", released("report.json"), "-o", folder / "again.json"}), 0);
  CHECK(read_file(folder / "again.json") == read_file(released("report.json")));
}

TEST_CASE("a program built with the control header arms its faults") {
  expect(on_device({build_path("tests/promises/promises_control")}), 0);
}

}  // namespace
}  // namespace sv::test
