// Carries a command out on the connection manager.
#pragma once

#include "provider/cm/commands.h"
#include "sim/cm/manager.h"

namespace sv::provider::cm {

// What a command can point to. All throw sim::Error.
class Caller {
 public:
  virtual ~Caller() = default;

  virtual void read(uint64_t address, std::span<std::byte> bytes) = 0;
  virtual void write(uint64_t address, std::span<const std::byte> bytes) = 0;
  virtual sim::cm::Channel& channel_of(int descriptor) = 0;
};

// Call it during a Manager::Turn. It never waits, and gives false if there is no event to get.
// Refusals are thrown.
bool execute(sim::cm::Manager& manager, sim::cm::Channel& channel, Caller& caller,
             const Command& command);

}  // namespace sv::provider::cm
