#pragma once

#include <functional>
#include <span>

#include "tools/explore/trial.h"

namespace sv::tools {

// Takes from the trial's trace all that `repeats` still holds without. `base` is what the user
// gave, and stays; `sites` is what the command passed under it.
Trial shrink(Trial trial, const Trace& base, std::span<const SiteAccount> sites,
             const std::function<bool(const Trial&)>& repeats);

// Aims its rule at the rank that it befell in `run`, so that it does not go to whichever comes
// first.
Trial pin(Trial trial, const Report& run, const std::function<bool(const Trial&)>& repeats);

}  // namespace sv::tools
