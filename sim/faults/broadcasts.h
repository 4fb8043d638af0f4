// Broadcast actions are those that every process carries out on its own objects.
#pragma once

#include <functional>
#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Hands each broadcast over once. Not thread-safe.
class BroadcastReader {
 public:
  // What was broadcast before it was made does not concern it.
  BroadcastReader(Fabric& fabric, ProcessId reader);

  // Says whether it found anything to act on. `device` is that of the party that fired the rule.
  using Obey = std::function<bool(const Rule& rule, uint32_t device)>;
  void read(const Obey& obey);

 private:
  struct Seen {
    uint32_t rule_id = 0;
    uint32_t broadcasts = 0;

    bool operator==(const Seen&) const = default;
  };

  Fabric& fabric_;
  const ProcessId reader_;
  std::vector<Seen> seen_;  // by slot
};

}  // namespace sv::sim
