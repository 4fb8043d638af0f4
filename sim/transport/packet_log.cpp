#include "sim/transport/packet_log.h"

#include "sim/config/opcodes.h"
#include "sim/log/event_log.h"

namespace sv::sim {
namespace {

void name_peer(const Fabric& fabric, ProcessId owner, const QpContext& peer, Event& event) {
  event.peer = {fabric.process(owner).order, peer.ordinal};
  event.peer_port = peer.port;
}

// Memory that is paged on demand may not be there to read.
void keep_first_bytes(const Request& request, Event& event) {
  if (!request.careful) gather(request.data, event.payload);
}

}  // namespace

void log_request(Fabric& fabric, ProcessId owner, const QpContext& sender, const Request& request,
                 ProcessId target_owner, const QpContext* target) {
  Event event{.kind = EventKind::request,
              .opcode = request.opcode,
              .signaled = request.signaled,
              .solicited = request.solicited,
              .first = request.first,
              .last = request.last,
              .mtu = static_cast<uint16_t>(request.mtu),
              .peer_qpn = request.destination,
              .psn = request.psn,
              .packets = request.packets,
              .length = request.length,
              .offset = request.message_length,
              .key = request.qp_type == IBV_QPT_UD ? request.qkey : request.remote.key.value(),
              .immediate = request.immediate,
              .wr_id = request.wr_id,
              .address = request.remote.address};
  if (target != nullptr) name_peer(fabric, target_owner, *target, event);
  if (info(request.opcode).transfer == Transfer::atomic) {
    const std::array operands{request.remote.compare_or_add, request.remote.swap};
    std::memcpy(event.payload.data(), operands.data(), sizeof operands);
  } else if (!info(request.opcode).fetches()) {
    keep_first_bytes(request, event);
  }
  log_event(fabric, owner, sender, event);
}

void log_response(Fabric& fabric, ProcessId owner, const QpContext& responder,
                  const Request& request, const Response& response, ProcessId requester_owner,
                  const QpContext& requester) {
  if (response.kind == ResponseKind::none) {
    if (response.silence == DropReason::none || response.busy) return;
    return log_drop(fabric, requester_owner, requester, request.psn, response.silence);
  }
  Event event{.kind = EventKind::response,
              .code = static_cast<uint8_t>(response.kind),
              .opcode = request.opcode,
              .status = response.rnr_timer,
              .first = true,
              .last = true,
              .mtu = static_cast<uint16_t>(request.mtu),
              .peer_qpn = requester.qpn,
              .psn = response.psn,
              .packets = response.packets,
              .wr_id = request.wr_id};
  name_peer(fabric, requester_owner, requester, event);
  if (response.kind == ResponseKind::read_data) {
    event.length = request.length;
    keep_first_bytes(request, event);
  } else if (response.kind == ResponseKind::atomic_result) {
    std::memcpy(event.payload.data(), &response.original, sizeof response.original);
  }
  log_event(fabric, owner, responder, event);
}

void log_drop(Fabric& fabric, ProcessId owner, const QpContext& sender, hw::Psn psn,
              DropReason why) {
  log_event(fabric, owner, sender,
            {.kind = EventKind::dropped, .code = static_cast<uint8_t>(why), .psn = psn});
}

}  // namespace sv::sim
