#pragma once

#include <span>
#include <vector>

#include "tools/explore/trial.h"

namespace sv::tools {

// What to try on a command that passed `sites` under `base`, the likeliest to find a bug first.
std::vector<Trial> plan_trials(const Trace& base, std::span<const SiteAccount> sites,
                               uint64_t seeds);

}  // namespace sv::tools
