// What requesters and responders exchange. A segment is a whole message when nothing needs
// packets, and one MTU of it when a fault does.
#pragma once

#include <memory>

#include "hardware/formats.h"
#include "sim/fabric/contexts.h"
#include "sim/memory/keys.h"
#include "sim/memory/pieces.h"
#include "sim/process/rule_set.h"

namespace sv::sim {

struct Request {
  hw::Opcode opcode;
  uint8_t qp_type;
  bool first : 1;
  bool last : 1;
  bool solicited : 1;
  bool wants_ack : 1;
  bool signaled : 1;  // this and wr_id are for rules and logs
  bool patient : 1;   // would rather wait a moment for a receive than be refused
  bool careful : 1;   // its memory may be unmapped, so only the kernel may touch it
  uint8_t fetches_in_flight;
  hw::Psn psn;
  uint32_t packets;
  uint32_t mtu;
  uint32_t length;  // of this segment; for a READ, of its answer
  uint32_t message_length;
  uint32_t immediate;
  uint32_t srq_number;
  uint32_t qkey;
  uint64_t wr_id;
  hw::RemoteAccess remote;  // of the whole message, but for a READ
  hw::Qpn source;
  hw::Qpn destination;
  PortId source_port;
  hw::Path path;
  // In the address space of whoever runs the responder: the payload, or room for a READ's answer.
  PieceList data;
  const ArmedRule* refusal;  // the responder is to refuse it, with that rule's status

  hw::Psn last_psn() const { return (psn + packets).previous(); }
};

struct Response {
  ResponseKind kind = ResponseKind::none;
  DropReason silence = DropReason::none;  // why there is none
  bool busy = false;                      // nothing was done: send it again after `pause`
  bool local_fault = false;               // the requester's own memory is not mapped
  bool has_landed = false;                // READ data went straight to the WR's buffers
  uint8_t rnr_timer = 0;
  hw::Psn psn;
  uint32_t packets = 1;  // of READ data
  uint64_t original = 0;
  Duration pause{};
  std::span<const std::byte> payload;    // of READ data that has not landed yet
  std::shared_ptr<const Reason> reason;  // of a NAK

  static Response silent(DropReason why) { return {.silence = why}; }
  static Response not_now(DropReason why, Duration pause = {}) {
    return {.silence = why, .busy = true, .pause = pause};
  }
};

}  // namespace sv::sim
