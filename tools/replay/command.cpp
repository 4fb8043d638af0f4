// `shadowverbs replay`.
#include <array>
#include <chrono>
#include <cstdio>
#include <memory>

#include "tools/cli/installation.h"
#include "tools/cli/outputs.h"
#include "tools/replay/launch.h"
#include "tools/report/formats/files.h"

namespace sv::tools {
namespace {

using replay::Outcome;
using replay::Verdict;

struct Request {
  std::vector<std::string> files;
  bool shipped = false;
  std::optional<std::string> junit;
  replay::PlayOptions play;
};

std::vector<Document> gather(const Request& request) {
  std::vector<Document> documents;
  if (request.shipped) {
    for (const ShippedFile& file : shipped(Shelf::scenarios)) {
      documents.push_back({file.name, find_trace(file.path).text});
    }
    if (documents.empty())
      throw Error("the shipped scenarios are missing from " + data_folder().string());
  }
  for (const std::string& name : request.files) {
    for (const std::string& file : with_folder_opened(name)) documents.push_back(find_trace(file));
  }
  if (documents.empty()) throw Error("name the scenarios to replay, or give --shipped");
  for (const Document& document : documents) read_scenario(document, request.play);
  return documents;
}

void print(const Outcome& outcome) {
  constexpr std::array<const char*, 4> kWords{"skip ", "pass ", "FAIL ", "ERROR"};
  const char* joint = outcome.message.empty()               ? ""
                      : outcome.verdict == Verdict::skipped ? ": "
                                                            : "\n  ";
  std::printf("%s %s%s%s\n", kWords.at(static_cast<size_t>(outcome.verdict)),
              outcome.source.c_str(), joint, outcome.message.c_str());
  std::fflush(stdout);
}

std::string as_junit(const std::vector<Outcome>& outcomes) {
  std::vector<TestCase> cases;
  cases.reserve(outcomes.size());
  for (const Outcome& outcome : outcomes) {
    cases.push_back({.name = std::filesystem::path(outcome.source).stem(),
                     .outcome = outcome.verdict,
                     .message = outcome.message.substr(0, outcome.message.find('\n')),
                     .details = outcome.message,
                     .seconds = outcome.seconds,
                     .file = outcome.source});
  }
  return junit_xml("shadowverbs replay", "shadowverbs.replay", cases);
}

int replay_all(const Request& request) {
  if (!request.files.empty() && play_if_launched(request.files.front(), request.play)) return 0;

  if (request.play.gid_index > UINT8_MAX) throw Error("--gid-index can be 255 at most");
  if (request.junit) claim_junit(*request.junit, request.files);
  const std::vector<Document> documents = gather(request);

  Signals signals;
  std::vector<Outcome> outcomes;
  const auto save = [&] {
    if (request.junit) save_file(*request.junit, as_junit(outcomes));
  };
  try {
    for (const Document& document : documents) {
      const auto start = std::chrono::steady_clock::now();
      Outcome& outcome = outcomes.emplace_back(launch(document, request.play, signals));
      outcome.seconds =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      print(outcome);
    }
  } catch (const Error& error) {
    signals.imitate(error.status());
    save();
    throw;
  }
  const size_t failed = count_of(outcomes, Verdict::failed);
  const size_t errors = count_of(outcomes, Verdict::error);
  const size_t skipped = count_of(outcomes, Verdict::skipped);
  std::printf("%zu passed, %zu failed, %zu skipped\n", count_of(outcomes, Verdict::passed),
              failed + errors, skipped);
  save();
  if (skipped == outcomes.size()) throw Error("none of these scenarios can run on a real device");
  return errors > 0 ? kExitOwnError : failed > 0 ? kExitCheckFailed : 0;
}

}  // namespace

Command replay_command() {
  const auto request = std::make_shared<Request>();
  replay::PlayOptions& play = request->play;
  std::vector<Option> options{
      {"FILE", "FILE", "A scenario: a file, a folder of them, a shipped name, or JSON text",
       &request->files},
      {"--shipped", "", "Replay all the shipped scenarios", &request->shipped},
      {"--junit", "FILE", "Write the results as JUnit XML", &request->junit},
      {"--device", "NAME", "Use this real device, and skip the scenarios that need faults",
       &play.device},
      {"--gid-index", "N", "The GID of an Ethernet port; by default its last IPv4 one",
       &play.gid_index},
      {"--timeout", "TIME", "How long one scenario may really take; 60 s by default",
       &play.timeout}};
  for (Option& flag : fabric_flags(play.fabric)) {
    if (flag.names == "--profile" || flag.names == "--schedule" || flag.names == "--seed") {
      options.push_back(std::move(flag));
    }
  }
  return {
      .name = "replay",
      .summary = "Run scenarios: traces that hold their own program",
      .description =
          "Plays the steps of each through libibverbs, on a fabric of its own with a virtual "
          "clock, and stops it at the first difference from what it expects.\n\nThe exit status "
          "is 66 if any differed, and 125 if any could not be played.",
      .examples = {{"Replay a bug from the field", "shadowverbs replay u1-never-signaled"},
                   {"Report to CI", "shadowverbs replay --junit results.xml tests/scenarios"},
                   {"Check a real device", "shadowverbs replay --device mlx5_0 --shipped"}},
      .options = std::move(options),
      .run = [request] { return replay_all(*request); }};
}

}  // namespace sv::tools
