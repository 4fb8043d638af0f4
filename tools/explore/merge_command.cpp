// `shadowverbs merge`
#include <cstdio>
#include <filesystem>
#include <memory>
#include <set>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/explore/results/publication.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;

struct MergeArguments {
  std::vector<std::string> folders;
  Publication publication;
};

struct Part {
  std::string folder;
  Search search;
};

void add_parts(std::vector<Part>& parts, const std::string& folder) {
  std::set<std::string> files;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(search_folder(folder), failure)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("shard-") && name.ends_with(".json")) files.insert(entry.path());
  }
  if (files.empty() && fs::exists(state_file(folder, {}), failure))
    files.insert(state_file(folder, {}));
  if (files.empty())
    throw Error(folder + " holds no search: give the output folders of `explore --shard`");
  for (const std::string& file : files) parts.push_back({folder, load_search(file)});
}

void check_agreement(const Part& first, const Part& other) {
  const char* const difference = first.search.command != other.search.command ? "commands"
                                 : first.search.settings != other.search.settings
                                     ? "traces, checks or suppressions"
                                     : nullptr;
  if (difference == nullptr) return;
  throw Error(sim::concat(first.folder, " and ", other.folder,
                          " are not parts of one search: their ", difference, " differ"));
}

void copy_bug(const std::string& id, const std::string& from, const std::string& to) {
  if (fs::equivalent(from, to)) return;
  for (const char* extension : {".json", ".html", ".log"}) {
    const std::string name = sim::concat("/", id, extension);
    std::error_code failure;
    fs::copy_file(from + name, to + name, fs::copy_options::overwrite_existing, failure);
    if (failure) throw system_error(sim::concat("cannot copy ", from, name), failure.value());
  }
}

int merge(const MergeArguments& arguments) {
  std::vector<Part> parts;
  for (const std::string& folder : arguments.folders) add_parts(parts, folder);
  for (const Part& part : parts) check_agreement(parts[0], part);
  claim(arguments.publication, {});
  const std::string& output = arguments.publication.folder;

  const Search& first = parts[0].search;
  Search whole{first.release, first.command, first.settings, first.builds};
  save_state(whole, output);
  std::set<uint64_t> shards;
  for (const auto& [folder, search] : parts) {
    for (const std::string& id : whole.absorb(search)) copy_bug(id, folder, output);
    if (!search.cut_short_by.empty()) whole.cut_short_by = search.cut_short_by;
    shards.insert(search.shard);
  }
  for (TrialRecord& trial : whole.trials) {
    if (trial.outcome == kOtherShard) trial.outcome = kNotMade;
  }
  const bool lacks_shards = shards.size() < first.shards;
  if (lacks_shards) {
    std::fputs(sim::concat("shadowverbs: only ", shards.size(), " of the ", first.shards,
                           " shards are here\n")
                   .c_str(),
               stderr);
  }
  const int status = publish(whole, arguments.publication, true);
  return lacks_shards && arguments.publication.require_complete ? kExitCheckFailed : status;
}

}  // namespace

Command merge_command() {
  const auto arguments = std::make_shared<MergeArguments>();
  std::vector<Option> options = publication_flags(arguments->publication);
  options.push_back({"DIR", "DIR", "The output folder of a shard", &arguments->folders, {}, true});
  return {
      .name = "merge",
      .summary = "Join the results of the shards of a search",
      .description =
          "Lists each bug once, with the simplest trace that any shard found, and says what the "
          "shards covered together. The exit status is 66 if there is a bug.",
      .examples = {{"Join four shards, and fail unless they made every trial",
                    "shadowverbs merge --require-complete part1 part2 part3 part4"}},
      .options = options,
      .run = [arguments] { return merge(*arguments); },
  };
}

}  // namespace sv::tools
