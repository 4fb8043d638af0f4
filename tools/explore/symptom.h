// What counts as a bug, and when two trials have shown the same one.
#pragma once

#include <string>
#include <vector>

#include "tools/explore/trial.h"

namespace sv::tools {

struct Symptom {
  std::string kind;  // "crash", "hang", "failure" or a finding's id
  std::string summary;
  std::string fingerprint;  // equal for two that look alike, whatever brought them about
  bool is_finding = false;
};

// Findings come first: they name a cause, and the others only an effect.
std::vector<Symptom> symptoms_of(const Trial& trial, const TrialResult& result);

// Two crashes that look alike are still two bugs if different calls had to fail for them.
std::string identity_of(const Symptom& symptom, const Trial& trial);

// False if the trial has rules of its own and none fired.
bool was_reached(const Trial& trial, const TrialResult& result);

// The last lines that the command printed, without those of the run around it.
std::vector<std::string> last_words(const TrialResult& result, size_t most);

}  // namespace sv::tools
