// What counts as a bug, and when two trials have shown the same one.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/explore/trial.h"
#include "tools/report/suppressions.h"

namespace sv::tools {

struct Symptom {
  std::string kind;  // "crash", "hang", "failure" or a finding's id
  std::string id;    // equal for two at one place, whatever brought them about
  std::string summary;
  StackFrame place;
  CallStack stack;
  bool is_accepted = false;  // by a suppression, or as a deliberate abort
};

// What the command is allowed.
struct Tolerance {
  // The first run, which passed: its crashes and errors are part of the tests, and its findings are
  // known.
  Report usual;
  Suppressions suppressions;
  bool accepts_aborts = false;
  // That it has chosen on RoCE. More than one shows that it searches the table.
  std::set<uint64_t> gid_indexes;
};

// Causes, without their consequences.
std::vector<Symptom> symptoms_of(const Trial& trial, const TrialResult& result,
                                 const Tolerance& tolerance = {});

// False if the trial has rules of its own and none fired.
bool was_reached(const Trial& trial, const TrialResult& result);

// The last lines that the command printed, without those of the run around it.
std::vector<std::string> last_words(const TrialResult& result, size_t most);

}  // namespace sv::tools
