#include "tools/report/collect/snapshot.h"

#include <algorithm>

#include "sim/config/names.h"
#include "sim/fabric/directory.h"

namespace sv::tools {
namespace {

std::optional<CqState> cq_of(const sim::Fabric& fabric, const sim::CqBinding& binding) {
  if (!binding.cq) return std::nullopt;
  const sim::CqContext& cq = fabric.at(binding.cq);
  return CqState{cq.ordinal, cq.capacity, cq.completion_events.channel != 0,
                 sim::is_armed(cq.arming), cq.overrun};
}

// The counters run freely. They are read from the last stage to the first, so none seems ahead.
QueueState queue_of(uint32_t capacity, const std::atomic<uint32_t>& posted,
                    const std::atomic<uint32_t>& finished, const std::atomic<uint32_t>& freed) {
  const uint32_t gone = freed;
  const uint32_t done = finished;
  const uint32_t all = posted;
  // A flush frees a slot that the device never finished.
  const uint32_t held = std::min(all - gone, capacity);
  const uint32_t pending = std::min(all - done, held);
  return {.capacity = capacity, .pending = pending, .unpolled = held - pending, .posted = all};
}

uint64_t traffic(const sim::QpContext& qp, sim::Counter counter) {
  const auto index = static_cast<size_t>(counter);
  return qp.requester.traffic.counts[index] + qp.responder.traffic.counts[index];
}

QpState state_of(const sim::Fabric& fabric, const sim::QpContext& qp) {
  const sim::RequesterStatus& sends = qp.requester;
  QpState state{.ordinal = qp.ordinal,
                .qpn = qp.qpn.value(),
                .peer_qpn = qp.peer.value(),
                .type = sim::name_in(sim::kQpTypeNames, qp.type),
                .state = sim::name_in(sim::kStateNames, qp.current_state()),
                .device = std::string(fabric.device(qp.port.device).name.view()),
                .port = qp.port.number,
                .send = queue_of(qp.send_capacity, sends.posted, sends.finished, sends.freed),
                .waiting = sends.waiting,
                .drop_reason = sends.drop_reason,
                .bytes_sent = traffic(qp, sim::Counter::port_xmit_data),
                .bytes_received = traffic(qp, sim::Counter::port_rcv_data)};
  state.send.cq = cq_of(fabric, qp.send_completions);
  if (qp.receives) {
    const sim::ReceiveQueueContext& receives = fabric.at(qp.receives);
    QueueState queue =
        queue_of(receives.capacity, receives.posted, receives.taken, receives.retired);
    queue.shared = receives.shared;
    queue.cq = cq_of(fabric, qp.receive_completions);
    state.receive = queue;
  }
  return state;
}

}  // namespace

std::vector<ProcessState> take_snapshot(const sim::Fabric& fabric) {
  std::vector<ProcessState> processes;
  fabric.for_each_process([&](sim::ProcessId id) {
    if (!fabric.is_alive(id)) return;
    const sim::ProcessRecord& record = fabric.process(id);
    ProcessState process{record.order, record.pid, std::string(record.name.view()),
                         record.rank ? std::to_string(*record.rank) : "",
                         std::string(fabric.host_name(record.host))};
    if (const uint32_t verb = record.blocked_in) {
      process.asleep_in = sim::name_in(sim::kVerbNames, verb - 1);
    }
    for (const auto& on_device : record.usage) {
      for (size_t kind = 0; kind < on_device.size(); ++kind)
        process.objects[kind] += on_device[kind];
    }
    sim::for_each_qp(
        fabric,
        [&](auto, const sim::QpContext& qp) { process.qps.push_back(state_of(fabric, qp)); }, id);
    std::ranges::sort(process.qps, {}, &QpState::ordinal);
    processes.push_back(std::move(process));
  });
  std::ranges::sort(processes, {}, &ProcessState::order);
  return processes;
}

}  // namespace sv::tools
