// Each scenario is played by a process of its own: this program, started again on a new fabric.
#pragma once

#include <optional>

#include "tools/replay/outcome.h"
#include "tools/run/fabric_options.h"
#include "tools/run/process/signals.h"
#include "tools/trace/files.h"

namespace sv::tools::replay {

struct PlayOptions {
  FabricOptions fabric;               // only its profile, schedule and seed
  std::optional<std::string> device;  // a real one
  std::optional<uint64_t> gid_index;
  std::string timeout = "60";
};

// Throws TraceError, also if it has no steps.
Trace read_scenario(const Document& document, const PlayOptions& options);

// Throws Error, with a shell's status, if a signal asks us to end.
Outcome launch(const Document& document, const PlayOptions& options, Signals& signals);

// In a process that launch() started, plays the scenario and returns true.
bool play_if_launched(const std::string& source, const PlayOptions& options);

}  // namespace sv::tools::replay
