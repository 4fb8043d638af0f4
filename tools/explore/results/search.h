// What a search has tried and found. It is stored, so that it can be resumed or merged.
#pragma once

#include <string>
#include <vector>

#include "tools/report/report.h"

namespace sv::tools {

// The outcomes of a trial. Where shards disagree, the later in this list holds.
inline constexpr std::string_view kLeftOut = "left-out";  // by a flag
inline constexpr std::string_view kOtherShard = "other-shard";
inline constexpr std::string_view kNotMade = "not-made";
inline constexpr std::string_view kNotReached = "not-reached";
inline constexpr std::string_view kPassed = "passed";
inline constexpr std::string_view kFailed = "failed";

struct TrialRecord {
  std::string key;
  std::string name;
  std::string kind;  // empty for the first run
  std::string outcome;
  uint64_t duration_ns = 0;
  std::vector<std::string> bugs;      // their ids
  std::vector<std::string> accepted;  // likewise
  std::string need;  // why the command turned this device down, or failed when a custom was broken

  bool was_made() const {
    return outcome == kNotReached || outcome == kPassed || outcome == kFailed;
  }
};

struct BugRecord {
  std::string id;  // also the name of its files
  std::string kind;
  std::string summary;
  StackFrame place;
  CallStack stack;
  // The rest is of the simplest way to it.
  std::string trial;  // its key
  std::string when;   // its name
  uint64_t complexity = 0;
  bool repeats = true;  // false: it showed once, and not when tried again
  std::string evidence;
  std::string run_words;   // that follow `shadowverbs run --trace FILE`
  std::string assumption;  // a sentence
  uint64_t tries = 0;      // of its saved trace
  uint64_t failures = 0;
};

struct BuildRecord {
  std::string module;
  std::string id;
};

struct Search {
  std::string release;
  std::string command;
  std::string settings;  // a hash of all else that bears on a trial's outcome
  std::vector<BuildRecord> builds;
  uint64_t shard = 1;
  uint64_t shards = 1;
  uint64_t duration_ns = 0;
  std::string cut_short_by;  // a flag, or empty
  std::vector<TrialRecord> trials;
  std::vector<BugRecord> bugs;

  BugRecord* bug(std::string_view id);
  bool is_complete() const;

  // The names of the other trials that showed it.
  std::vector<std::string> other_ways(const BugRecord& bug) const;

  // Takes the trials and bugs of another part of the same search. Gives the ids of the bugs to
  // which that has the better way.
  std::vector<std::string> absorb(const Search& other);
};

// These throw Error.
void save_search(const Search& search, const std::string& path);
Search load_search(const std::string& path);

}  // namespace sv::tools
