#pragma once

#include <optional>
#include <vector>

#include "tools/replay/player/failure.h"
#include "tools/replay/player/world.h"
#include "tools/trace/step.h"

namespace sv::tools::replay {

// Gives the first difference. Throws Error, naming the step, if the scenario itself is at fault.
std::optional<Difference> play_scenario(const std::vector<Step>& steps, World& world,
                                        std::optional<uint32_t> gid_index);

}  // namespace sv::tools::replay
