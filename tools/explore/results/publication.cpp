#include "tools/explore/results/publication.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/cli/outputs.h"
#include "tools/explore/results/formats.h"
#include "tools/explore/results/summary.h"
#include "tools/report/formats/files.h"

namespace sv::tools {
namespace {

// It is made only when there is a bug to put in it, which is too late to find that it cannot be.
void require_folder(const std::string& name) {
  std::error_code ignored;
  std::filesystem::path nearest = std::filesystem::absolute(name);
  while (!std::filesystem::exists(nearest, ignored) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  std::string probe = nearest / ".shadowverbs-XXXXXX";
  if (mkdtemp(probe.data()) == nullptr) throw system_error("cannot write in " + name);
  std::filesystem::remove(probe, ignored);
}

}  // namespace

std::vector<Option> publication_flags(Publication& publication) {
  return {
      {"-o,--output", "DIR", "Where each bug's trace and report go (default shadowverbs-bugs)",
       &publication.folder},
      {"--junit", "FILE", "Write each run as a test case in JUnit XML", &publication.junit},
      {"--sarif", "FILE", "Write the bugs as SARIF, for code review", &publication.sarif},
      {"--require-complete", "", "Give exit status 66 if any trial was not made",
       &publication.require_complete},
  };
}

void claim(const Publication& publication, const std::vector<std::string>& inputs) {
  if (publication.folder.empty()) throw Error("--output: the name is empty");
  std::vector<std::string> taken = inputs;
  if (publication.junit) {
    claim_junit(*publication.junit, inputs);
    taken.push_back(*publication.junit);
  }
  if (publication.sarif) claim_outputs({*publication.sarif}, taken);
  require_folder(publication.folder);
}

std::string search_folder(const std::string& folder) { return folder + "/search"; }

// Shards may share a folder.
std::string state_file(const std::string& folder, const Search& search) {
  return search_folder(folder) +
         (search.shards > 1 ? sim::concat("/shard-", search.shard, "-of-", search.shards, ".json")
                            : "/state.json");
}

void save_state(const Search& search, const std::string& folder) {
  std::error_code failure;
  std::filesystem::create_directories(search_folder(folder), failure);
  if (failure) throw system_error("cannot make " + search_folder(folder), failure.value());
  save_search(search, state_file(folder, search));
}

int publish(const Search& search, const Publication& publication, bool keep) {
  const std::string& folder = publication.folder;
  std::fputs(summary_text(search, folder).c_str(), stdout);
  std::fflush(stdout);
  // An earlier search's page must not pass for this one's.
  if (keep || !search.bugs.empty() || std::filesystem::exists(search_folder(folder))) {
    save_state(search, folder);
    save_file(search_folder(folder) + "/index.html", index_html(search, folder));
    save_file(search_folder(folder) + "/bugs.sarif", sarif_json(search, folder));
  }
  if (publication.junit) save_file(*publication.junit, search_junit(search, folder));
  if (publication.sarif) save_file(*publication.sarif, sarif_json(search, folder));
  const bool falls_short = publication.require_complete && !search.is_complete();
  return search.bugs.empty() && !falls_short ? 0 : kExitCheckFailed;
}

}  // namespace sv::tools
