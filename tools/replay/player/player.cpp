#include "tools/replay/player/player.h"

#include "tools/replay/player/steps.h"
#include "tools/trace/error.h"
#include "tools/trace/fields/words.h"

namespace sv::tools::replay {
namespace {

void play_all(Objects& objects, const std::vector<Step>& steps);

void play(Objects& objects, const step::Advance& advance) {
  objects.context(0);  // time rules count from the first opening
  objects.world.advance(advance.by);
}

void play(Objects& objects, const step::AddFault& add) { objects.world.add_fault(add.rule); }

void play(Objects& objects, const step::RemoveFault& remove) {
  objects.world.remove_fault(remove.name);
}

void play(Objects& objects, const step::Repeat& repeat) {
  for (uint32_t round = 1; round <= repeat.times; ++round) {
    try {
      play_all(objects, repeat.steps);
    } catch (Difference& difference) {
      difference.subject += ", in round " + std::to_string(round);
      throw;
    }
  }
}

std::string outcome(int error_number) {
  if (error_number == 0) return "success";
  const std::string_view name = words::errnos().name(error_number);
  return name == "unknown" ? "errno " + std::to_string(error_number) : std::string(name);
}

void play_step(Objects& objects, const Step& step) {
  CallFailed result{"the call", 0};
  try {
    std::visit([&](const auto& action) { play(objects, action); }, step.action);
  } catch (const CallFailed& failure) {
    if (failure.error_number == 0) {
      throw Difference{failure.verb, outcome(step.error_number), "failure, with no errno"};
    }
    result = failure;
  }
  if (result.error_number != step.error_number) {
    throw Difference{result.verb, outcome(step.error_number), outcome(result.error_number)};
  }
}

void play_all(Objects& objects, const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    try {
      play_step(objects, step);
    } catch (Difference& difference) {
      if (difference.place.empty()) difference.place = step.place;
      throw;
    } catch (const TraceError&) {
      throw;
    } catch (const Error& error) {
      throw TraceError(step.place + ": " + error.what());
    }
  }
}

}  // namespace

std::optional<Difference> play_scenario(const std::vector<Step>& steps, World& world,
                                        std::optional<uint32_t> gid_index) {
  Objects objects(world, gid_index);
  try {
    play_all(objects, steps);
    world.check_rules_fired();
  } catch (const Difference& difference) {
    return difference;
  }
  return std::nullopt;
}

}  // namespace sv::tools::replay
