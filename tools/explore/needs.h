// Tells a command that turns a device down from one that misuses it.
#pragma once

#include <string>

#include "tools/explore/symptom.h"

namespace sv::tools {

// Takes from `symptoms` those that only show what the command needs, and says what that is. Empty
// if there were none.
std::string take_need(std::vector<Symptom>& symptoms, const Trial& trial, const TrialResult& result,
                      const Tolerance& tolerance);

}  // namespace sv::tools
