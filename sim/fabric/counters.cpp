#include "sim/fabric/counters.h"

#include "sim/fabric/directory.h"

namespace sv::sim {

void count(Fabric& fabric, PortId port, Counter counter, uint64_t amount) {
  fabric.port(port).counters[static_cast<size_t>(counter)] += amount;
}

void fold_traffic(Fabric& fabric, QpContext& qp) {
  for (Traffic* side : {&qp.requester.traffic, &qp.responder.traffic}) {
    for (size_t index = 0; index < Traffic::kCount; ++index) {
      count(fabric, qp.port, static_cast<Counter>(index), side->counts[index].exchange(0));
    }
  }
}

CounterValues read_counters(Fabric& fabric, PortId port) {
  CounterValues values{};
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = fabric.port(port).counters[index];
  }
  for_each_qp(fabric, [&](ProcessId, const QpContext& qp) {
    if (qp.port != port) return;
    for (size_t index = 0; index < Traffic::kCount; ++index) {
      values[index] += qp.requester.traffic.counts[index] + qp.responder.traffic.counts[index];
    }
  });
  return values;
}

}  // namespace sv::sim
