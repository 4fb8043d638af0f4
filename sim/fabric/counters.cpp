#include "sim/fabric/counters.h"

#include <utility>

#include "sim/fabric/directory.h"
#include "sim/fabric/reaper.h"
#include "sim/os/system.h"

namespace sv::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCounterPatience = 500ms;
constexpr Duration kCounterRecheck = 20us;

bool is_anyone_folding(const Fabric& fabric) {
  bool found = false;
  fabric.for_each_process([&](ProcessId id) { found = found || fabric.process(id).folding != 0; });
  return found;
}

// A responder counts a message after it has completed the receive.
void await_responder(const Fabric& fabric, const ResponderContext& responder, Time give_up) {
  const auto& packets = responder.traffic.counts[static_cast<size_t>(Counter::port_rcv_packets)];
  uint64_t seen = packets;
  // By the second change, all the counts of the first message are in.
  for (int changes = 0; changes < 2;) {
    const ProcessId holder(static_cast<uint32_t>(responder.lock));
    if (!holder || !fabric.is_alive(holder) || os::monotonic_time() >= give_up) return;
    os::sleep_for(kCounterRecheck);
    if (const uint64_t now = packets; std::exchange(seen, now) != now) ++changes;
  }
}

CounterValues add_up(Fabric& fabric, PortId port, Time give_up) {
  CounterValues values{};
  for_each_qp(fabric, [&](ProcessId, const QpContext& qp) {
    if (qp.port != port) return;
    await_responder(fabric, qp.responder, give_up);
    for (size_t index = 0; index < Traffic::kCount; ++index) {
      values[index] += qp.requester.traffic.counts[index] + qp.responder.traffic.counts[index];
    }
  });
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] += fabric.port(port).counters[index];
  }
  return values;
}

}  // namespace

void count(Fabric& fabric, PortId port, Counter counter, uint64_t amount) {
  fabric.port(port).counters[static_cast<size_t>(counter)] += amount;
}

TrafficFold::TrafficFold(Fabric& fabric, ProcessId marked) : fabric_(fabric), marked_(marked) {
  ++fabric_.process(marked_).folding;
  ++fabric_.header().folds;
}

TrafficFold::~TrafficFold() { --fabric_.process(marked_).folding; }

void TrafficFold::fold(QpContext& qp) const {
  for (Traffic* side : {&qp.requester.traffic, &qp.responder.traffic}) {
    for (size_t index = 0; index < Traffic::kCount; ++index) {
      count(fabric_, qp.port, static_cast<Counter>(index), side->counts[index].exchange(0));
    }
  }
}

CounterValues read_counters(Fabric& fabric, PortId port) {
  const Time give_up = os::monotonic_time() + kCounterPatience;
  while (true) {
    const uint32_t folds = fabric.header().folds;
    const bool was_calm = !is_anyone_folding(fabric);
    const CounterValues values = add_up(fabric, port, give_up);
    if ((was_calm && fabric.header().folds == folds) || os::monotonic_time() >= give_up)
      return values;
    reap_dead(fabric);  // one may have died folding
    os::sleep_for(kCounterRecheck);
  }
}

}  // namespace sv::sim
