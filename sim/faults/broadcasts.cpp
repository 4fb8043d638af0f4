#include "sim/faults/broadcasts.h"

#include <utility>

#include "sim/faults/rulebook.h"

namespace sv::sim {

BroadcastReader::BroadcastReader(Fabric& fabric, ProcessId reader)
    : fabric_(fabric), reader_(reader) {
  read([](const Rule&, uint32_t) { return false; });
}

void BroadcastReader::read(const Obey& obey) {
  const auto records = rule_records(fabric_);
  seen_.resize(records.size());
  for (size_t slot = 0; slot < records.size(); ++slot) {
    RuleRecord& record = records[slot];
    if (record.broadcasts == 0) continue;
    const RuleHold hold(record, record.id);
    if (!hold.is_armed()) continue;
    const Seen now{hold.id(), record.broadcasts};
    if (now.broadcasts == 0 || std::exchange(seen_[slot], now) == now) continue;
    const Rule rule = record.rule;
    // Any other rule was counted at the point where it fired.
    if (obey(rule, record.broadcast_device) && rule.on == Point::time) {
      count_firing(fabric_, hold, {fabric_.process(reader_).order}, ++record.matched);
    }
  }
}

}  // namespace sv::sim
