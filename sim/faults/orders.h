// Orders are actions that every process carries out on its own objects.
#pragma once

#include <functional>
#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Hands each order over once. Not thread-safe.
class OrderReader {
 public:
  // What was ordered before it was made does not concern it.
  OrderReader(Fabric& fabric, ProcessId reader);

  // Says whether it found anything to act on. `device` is that of the party that fired the rule.
  using Obey = std::function<bool(const Rule& rule, uint32_t device)>;
  void read(const Obey& obey);

 private:
  struct Seen {
    uint32_t rule_id = 0;
    uint32_t orders = 0;

    bool operator==(const Seen&) const = default;
  };

  Fabric& fabric_;
  const ProcessId reader_;
  std::vector<Seen> seen_;  // by slot
};

}  // namespace sv::sim
