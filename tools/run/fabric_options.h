// The flags that say what fabric to make or join.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/command.h"
#include "tools/trace/trace.h"

namespace sv::tools {

// As they were typed.
struct FabricOptions {
  std::optional<std::string> trace;
  std::optional<std::string> name;  // none: a private fabric
  std::optional<std::string> profile;
  std::optional<std::string> schedule;
  std::optional<std::string> seed;
  std::optional<std::string> time_scale;
  std::optional<std::string> hosts;
  std::optional<std::string> nics;
  std::optional<std::string> rails;
  std::optional<std::string> network;
  std::optional<std::string> host;
  std::optional<std::string> wire;
  std::optional<std::string> wire_peers;

  // Those that a trace cannot stand for.
  FabricOptions placement() const {
    return {.name = name, .host = host, .wire = wire, .wire_peers = wire_peers};
  }
};

// Bound to `options`; and the words that give them again.
std::vector<Option> fabric_flags(FabricOptions& options);
std::vector<std::string> repeat_flags(const FabricOptions& options);

// The trace, with the other flags in place of its keys. Throws Error.
Trace load_trace(const FabricOptions& options);

}  // namespace sv::tools
