#include "tools/report/collect/events.h"

#include <rdma/rdma_cma.h>

#include <algorithm>

#include "sim/cm/registry.h"
#include "sim/config/names.h"
#include "sim/config/opcodes.h"
#include "sim/log/reasons.h"
#include "sim/os/text.h"
#include "tools/trace/fields/words.h"

namespace sv::tools {
namespace {

using sim::concat;
using sim::Event;
using sim::EventKind;
using sim::name_in;

constexpr auto kKinds = std::to_array<std::string_view>(
    {"post-send", "post-receive", "request", "response", "dropped", "retry", "cqe", "retired",
     "completion", "state", "async-event", "arm", "cq-event", "fault", "cm", "cm-event"});

constexpr auto kResponses = std::to_array<std::string_view>(
    {"", "ACK", "READ response", "atomic response", "RNR NAK", "NAK: out of sequence",
     "NAK: invalid request", "NAK: access error", "NAK: operational error"});

// Small ones are counters, and large ones pointers.
std::string wr_id(const Event& event) {
  return event.wr_id < 1'000'000 ? concat("wr_id ", event.wr_id)
                                 : concat("wr_id ", sim::Hex{event.wr_id});
}

std::string packets(const Event& event) {
  return concat(", PSN ", event.psn.value(),
                event.length == 0 ? "" : concat(", ", event.length, " B"),
                event.packets > 1 ? concat(" in ", event.packets, " packets") : "");
}

std::string describe_cqe(const Event& event) {
  static constexpr auto kForms = std::to_array<std::string_view>(
      {"send CQE for WQE ", "send CQE up to PSN ", "receive CQE for slot ", "terminal send CQE",
       "terminal receive CQE"});
  std::string text(name_in(kForms, event.code));
  if (event.code < static_cast<uint8_t>(hw::CqeKind::send_terminal)) text += concat(event.offset);
  if (event.count > 1) text += concat(", ", event.count, " completions");
  if (event.status != IBV_WC_SUCCESS)
    text += concat(": ", name_in(sim::kStatusNames, event.status));
  return text;
}

std::string describe_completion(const Event& event) {
  const bool received = queue_of(event) == sim::Queue::recv;
  return concat("poll ", received ? "receive" : sim::info(event.opcode).name, ", ", wr_id(event),
                ": ", name_in(sim::kStatusNames, event.status));
}

std::string describe_retry(const Event& event) {
  const auto ended = static_cast<sim::Waiting>(event.code);
  const char* const cause = ended == sim::Waiting::ack   ? "ACK timeout"
                            : ended == sim::Waiting::rnr ? "RNR wait over"
                                                         : "after a NAK";
  return concat(cause, ": resend from PSN ", event.psn.value());
}

std::string upper_case(std::string_view word) {
  std::string text(word);
  for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
  return text;
}

bool is_one_of(uint8_t code, std::initializer_list<int> codes) {
  return std::ranges::find(codes, code) != codes.end();
}

}  // namespace

std::string_view kind_name(const Event& event) { return name_in(kKinds, event.kind); }

std::string describe(const Event& event) {
  const std::string_view opcode = sim::info(event.opcode).name;
  switch (event.kind) {
    case EventKind::post_send:
      return concat("post ", opcode, ", ", wr_id(event), ", ", event.length, " B",
                    event.signaled ? "" : ", unsignaled");
    case EventKind::post_receive:
      return concat("post receive, ", wr_id(event), ", ", event.length, " B");
    case EventKind::request:
      return concat(opcode, packets(event));
    case EventKind::response:
      return concat(name_in(kResponses, event.code), packets(event));
    case EventKind::dropped:
      return concat("PSN ", event.psn.value(),
                    " lost: ", sim::describe(static_cast<sim::DropReason>(event.code)));
    case EventKind::retry:
      return describe_retry(event);
    case EventKind::cqe:
      return describe_cqe(event);
    case EventKind::retired:
      return concat("retire unsignaled ", opcode, ", ", wr_id(event));
    case EventKind::completion:
      return describe_completion(event);
    case EventKind::state:
      return concat("QP enters ", name_in(sim::kStateNames, event.code));
    case EventKind::async_event:
      return concat("event ", name_in(sim::kEventNames, event.code));
    case EventKind::arm:
      return concat("arm CQ ", event.count);
    case EventKind::cq_event:
      return concat("completion event on CQ ", event.count);
    case EventKind::fault:
      return concat("rule ", event.offset, " fires: ", words::actions().name(event.code));
    case EventKind::cm:
      return concat("CM ", upper_case(words::cm_messages().name(event.code)));
    case EventKind::cm_event:
      return concat("CM event ", sim::cm::name_of(static_cast<sim::cm::EventType>(event.code)));
  }
  return "unknown";
}

bool is_failure(const Event& event) {
  switch (event.kind) {
    case EventKind::response:
      return event.code >= static_cast<uint8_t>(sim::ResponseKind::rnr_nak);
    case EventKind::dropped:
      return true;
    case EventKind::cqe:
    case EventKind::completion:
      return event.status != IBV_WC_SUCCESS;
    case EventKind::state:
      return is_one_of(event.code, {IBV_QPS_SQE, IBV_QPS_ERR});
    case EventKind::async_event:
      return is_one_of(event.code, {IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR,
                                    IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_DEVICE_FATAL,
                                    IBV_EVENT_PORT_ERR, IBV_EVENT_SRQ_ERR});
    case EventKind::cm_event:
      return is_one_of(event.code, {RDMA_CM_EVENT_ADDR_ERROR, RDMA_CM_EVENT_ROUTE_ERROR,
                                    RDMA_CM_EVENT_CONNECT_ERROR, RDMA_CM_EVENT_UNREACHABLE,
                                    RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_DEVICE_REMOVAL,
                                    RDMA_CM_EVENT_MULTICAST_ERROR});
    default:
      return false;
  }
}

std::optional<sim::Queue> queue_of(const Event& event) {
  switch (event.kind) {
    case EventKind::post_send:
    case EventKind::retired:
      return sim::Queue::send;
    case EventKind::post_receive:
      return sim::Queue::recv;
    case EventKind::completion:
      return event.code == 0 ? sim::Queue::send : sim::Queue::recv;
    default:
      return std::nullopt;
  }
}

}  // namespace sv::tools
