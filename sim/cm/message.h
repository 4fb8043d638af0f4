// What connection managers send one another.
#pragma once

#include <span>

#include "sim/cm/endpoint.h"
#include "sim/config/names.h"
#include "sim/faults/impairments.h"

namespace sv::sim::cm {

// The values are those of rdma_cm_event_type.
enum class EventType : uint32_t {
  addr_resolved,
  addr_error,
  route_resolved,
  route_error,
  connect_request,
  connect_response,
  connect_error,
  unreachable,
  rejected,
  established,
  disconnected,
  device_removal,
  multicast_join,
  multicast_error,
  addr_change,
  timewait_exit,
};

inline std::string_view name_of(EventType type) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"ADDR_RESOLVED", "ADDR_ERROR", "ROUTE_RESOLVED", "ROUTE_ERROR", "CONNECT_REQUEST",
       "CONNECT_RESPONSE", "CONNECT_ERROR", "UNREACHABLE", "REJECTED", "ESTABLISHED",
       "DISCONNECTED", "DEVICE_REMOVAL", "MULTICAST_JOIN", "MULTICAST_ERROR", "ADDR_CHANGE",
       "TIMEWAIT_EXIT"});
  return name_in(kNames, type);
}

// The status of a REJECTED event.
enum RejectReason : uint16_t {
  kRejectTimeout = 4,
  kRejectNoListener = 8,
  kRejectStale = 10,
  kRejectByProgram = 28,
  kRejectVendorOption = 35,
};

// The status of an UNREACHABLE event in a datagram port space.
enum LookupStatus : uint16_t { kLookupNoListener = 1, kLookupRejected = 2 };

// In the order of CmMessage, then those that no rule can name.
enum class Kind : uint8_t {
  req = static_cast<uint8_t>(CmMessage::req),
  rep,
  rtu,
  rej,
  dreq,
  drep,
  sidr_req,
  sidr_rep,
  mra,          // the answer is late because the program has yet to give it
  gone,         // the sender has ended, and its host has closed its ids
  failure,      // a rule has ended the exchange in `event`
  established,  // by rdma_notify; for the port's owner, who has seen no RTU
};
static_assert(static_cast<uint8_t>(Kind::sidr_rep) == static_cast<uint8_t>(CmMessage::sidr_rep));

constexpr bool is_request(Kind kind) { return kind == Kind::req || kind == Kind::sidr_req; }

inline std::string_view name_of(Kind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"", "", "REQ", "REP", "RTU", "REJ", "DREQ", "DREP", "SIDR_REQ", "SIDR_REP", "MRA"});
  return name_in(kNames, kind);
}

// A receiver is given the whole field, padded with zeros. A request between IP addresses spends
// 36 bytes of it on them.
constexpr uint8_t private_data_size(Kind kind, Family family) {
  const uint8_t addresses = family == Family::ib ? 0 : 36;
  switch (kind) {
    case Kind::req:
      return 92 - addresses;
    case Kind::sidr_req:
      return 216 - addresses;
    case Kind::rep:
      return 196;
    case Kind::rej:
      return 148;
    case Kind::sidr_rep:
      return 136;
    default:
      return 0;
  }
}

// As rdma_conn_param.
struct Parameters {
  hw::Qpn qpn;
  uint32_t qkey = 0;
  uint32_t ece_vendor = 0;
  uint32_t ece_options = 0;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t flow_control = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  uint8_t srq = 0;
  uint8_t private_size = 0;
  std::array<uint8_t, 256> private_data{};
};

// One end of a connection. The identity is a copy, since rules judge it after its process has gone.
struct End {
  ProcessId process;  // none: the host answers, as nobody listens
  uint64_t id = 0;    // its serial number; 0 until the end has answered
  Identity identity;
  hw::Qpn qpn;
  uint64_t remote_host = 0;  // tells apart the machines that the port's owner stands for

  std::pair<uint32_t, uint64_t> key() const { return {process.value(), id}; }
};

// Why a message was sent, when its sender's program did not ask for it.
enum class Cause : uint8_t {
  program,
  id_destroyed,
  process_ended,
  no_listener,
  wrong_qp_type,
  backlog_full,
  stale,
  qp_stopped,
  rule,
  unknown,  // another machine does not say
};

struct Message {
  Kind kind{};
  Kind stands_for{};  // what a `gone` is to rules and in the log
  Cause cause = Cause::program;
  uint8_t duplicates = 0;
  uint8_t then_disconnect = 0;  // a rule ends the connection as soon as it stands
  int32_t status = 0;
  EventType event{};
  Time not_before{};
  End from;
  End to;
  hw::Psn first_psn;  // that the sender expects
  Parameters parameters;

  // Of a request, as its sender sees them.
  Endpoint source;
  Endpoint destination;
  Route route;

  Message answer(Kind answer_kind, int32_t answer_status = 0) const {
    return {.kind = answer_kind, .status = answer_status, .from = to, .to = from};
  }

  // The answer that turns down a request or a reply.
  Message refusal(Cause why) const {
    const bool unheard = why == Cause::no_listener;
    const RejectReason reason = why == Cause::stale ? kRejectStale : kRejectByProgram;
    Message message = kind == Kind::sidr_req
                          ? answer(Kind::sidr_rep, unheard ? kLookupNoListener : kLookupRejected)
                          : answer(Kind::rej, unheard ? kRejectNoListener : reason);
    message.cause = why;
    return message;
  }
};

}  // namespace sv::sim::cm
