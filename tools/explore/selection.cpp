#include "tools/explore/selection.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "sim/os/hash.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/trace/fields/words.h"

namespace sv::tools {
namespace {

using Names = std::vector<std::string_view>;

constexpr std::string_view kTimings = "timings";
constexpr std::string_view kFaults = "faults";
constexpr uint64_t kMostShards = 10000;

bool has(const std::vector<std::string>& list, std::string_view name) {
  return std::ranges::count(list, name) != 0;
}

// Splits each item at its commas, and spells each word as `known` does.
void read_words(std::vector<std::string>& list, const std::string& flag, std::string_view noun,
                const Names& known) {
  std::vector<std::string> words;
  for (const std::string& item : list) {
    std::istringstream parts(item + ",");
    for (std::string word; std::getline(parts, word, ',');) {
      const auto found = std::ranges::find(known, json::folded(word), json::folded);
      if (found == known.end()) throw Error(flag + ": " + unknown(noun, word, known));
      words.emplace_back(*found);
    }
  }
  list = std::move(words);
}

}  // namespace

std::vector<Option> Selection::flags() {
  return {
      {"--kind", "KIND",
       "Make only these kinds of trial: timings (schedule, hold, delay, order, loss, signal, "
       "limit, "
       "profile, gid, custom), faults (wr, recv, call, cm, device, peer) or infallible",
       &kinds_.chosen},
      {"--skip-kind", "KIND", "Make no trial of these kinds", &kinds_.skipped},
      {"--verb", "NAME", "Aim only at these verbs, opcodes or connection steps", &verbs_.chosen},
      {"--skip-verb", "NAME", "Aim at none of these", &verbs_.skipped},
      {"--process", "PROGRAM", "Aim only at the processes of this program", &processes_.chosen},
      {"--skip-process", "PROGRAM", "Aim at no process of this program", &processes_.skipped},
      {"--rank", "N", "Let faults, holds and delays befall only this rank", &rank_},
      {"--shard", "I/N", "Make the Ith of N shares of the trials, from 1", &shard_text_},
  };
}

void Selection::settle() {
  Names kinds{kTimings, kFaults};
  for (const TrialKindInfo& kind : kTrialKinds) kinds.push_back(kind.name);
  Names verbs;
  for (const Vocabulary* part : {&words::verbs(), &words::opcodes(), &words::cm_messages()}) {
    std::ranges::copy(part->names(), std::back_inserter(verbs));
  }
  read_words(kinds_.chosen, "--kind", "kind", kinds);
  read_words(kinds_.skipped, "--skip-kind", "kind", kinds);
  read_words(verbs_.chosen, "--verb", "verb", verbs);
  read_words(verbs_.skipped, "--skip-verb", "verb", verbs);
  if (!shard_text_) return;
  std::istringstream text(*shard_text_);
  char slash = 0;
  if (!(text >> shard_ >> slash >> shards_) || !text.eof() || slash != '/' || shard_ == 0 ||
      shard_ > shards_ || shards_ > kMostShards) {
    throw Error(sim::concat("--shard: '", *shard_text_,
                            "' is not I/N, with I from 1 to N and N up to ", kMostShards));
  }
}

// A name that is misspelt would leave nothing to try, and the search would pass.
void Selection::check_against(const Report& first_run) const {
  const auto has_rank = [&](const Ending& ending) {
    return ending.who.rank == std::to_string(rank_.value_or(0));
  };
  if (rank_ && std::ranges::none_of(first_run.endings, has_rank)) {
    throw Error(sim::concat("--rank: no process of rank ", *rank_, " used the device"));
  }
  std::set<std::string_view> programs;
  for (const SiteAccount& site : first_run.sites) programs.insert(site.program);
  for (const std::string& name : processes_.chosen) {
    if (programs.contains(name)) continue;
    throw Error("--process: " + unknown("program", name, {programs.begin(), programs.end()}));
  }
}

bool Selection::Choice::allows(std::initializer_list<std::string_view> names) const {
  const auto is_in = [&](const std::vector<std::string>& list) {
    return std::ranges::any_of(names, [&](std::string_view name) { return has(list, name); });
  };
  return (chosen.empty() || is_in(chosen)) && !is_in(skipped);
}

bool Selection::wants(const Trial& trial) const {
  const auto [kind, is_legal, assumption] = info(trial.kind);
  const SiteAccount& site = trial.site;
  const bool is_asked_for =
      has(kinds_.chosen, kind) || (has(verbs_.chosen, site.what) && !site.tears_down);
  return (trial.kind != TrialKind::infallible || is_asked_for) &&
         kinds_.allows({kind, is_legal ? kTimings : kFaults}) &&
         verbs_.allows({site.what, site.on == "wr" ? "ibv_post_send" : ""}) &&
         processes_.allows({site.program});
}

// By key and not by turn, since each shard has a first run of its own, and no two are quite alike.
bool Selection::is_in_shard(const Trial& trial) const {
  return sim::hash_text(trial.key) % shards_ + 1 == shard_;
}

}  // namespace sv::tools
