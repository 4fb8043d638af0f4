// Each finding, from a program that makes its mistake, and none from one that nearly does.
#include <csignal>

#include "programs.h"
#include "sim/log/checks.h"

namespace sv::test {
namespace {

Words checked(Words arguments, Words options = {}) {
  arguments.insert(arguments.begin(), build_path("tests/report/report_misuse"));
  options.insert(options.end(), {"--check", "--suppress", "buffer-shared"});
  return on_device(arguments, options);
}

// tests/adapter has the others.
std::vector<sim::CheckInfo> checks_of_misuse() {
  const std::string source = read_file(source_path("tests/report/misuse.c"));
  std::vector<sim::CheckInfo> checks;
  std::ranges::copy_if(sim::kChecks, std::back_inserter(checks), [&](const sim::CheckInfo& check) {
    return contains(source, '"' + std::string(check.id) + '"');
  });
  return checks;
}

TEST_CASE("each mistake is named, with its fix and a line of the program") {
  for (const sim::CheckInfo& check : checks_of_misuse()) {
    const std::string id(check.id);
    // Some of these programs hang, so the finding must come while they still run.
    Process process(checked({id}), {.timeout = std::chrono::seconds(30)});
    process.wait_for_output(check.fix);
    if (check.fails_run) process.signal(SIGTERM);
    const Result result = process.wait();
    INFO(result);
    CHECK(result.printed((check.fails_run ? "finding " : "note ") + id + ": "));
    CHECK(result.printed(check.fix));
    CHECK(occurrences(result.err, "shadowverbs: finding ") ==
          occurrences(result.err, "shadowverbs: finding " + id));
    CHECK((result.status != 0) == check.fails_run);
    CHECK(result.printed("misuse.c:"));
  }
}

TEST_CASE("what stops short of a mistake is clean, whenever the device acts") {
  for (const sim::CheckInfo& check : checks_of_misuse()) {
    for (const char* schedule : {"eager", "lazy"}) {
      const Result result =
          run(checked({std::string(check.id), "nearly"}, {"--schedule", schedule}));
      INFO(result);
      CHECK(result.status == 0);
      CHECK(result.err.empty());
    }
  }
}

}  // namespace
}  // namespace sv::test
