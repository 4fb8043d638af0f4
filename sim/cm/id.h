// An id of the connection manager, and the channel that its events wait in.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "sim/cm/message.h"
#include "sim/cm/port_table.h"

namespace sv::sim::cm {

// Linux's rdma_cm and ib_cm states, joined.
enum class State : uint8_t {
  idle,
  bound,
  listening,
  resolving_address,
  address_resolved,
  resolving_route,
  route_resolved,
  request_sent,
  request_received,
  reply_sent,
  reply_received,
  established,
  disconnect_sent,
  disconnect_received,
  time_wait,
  closed,
  removed,
};

// Completes "the id ...".
std::string_view describe(State state);

struct Id;

struct IdEvent {
  EventType type{};
  int32_t status = 0;
  Parameters parameters;  // as its receiver sees them
  std::optional<hw::Path> path;
  uint32_t subject = 0;    // the handle of the new id of a request, or of a membership
  uint64_t group_uid = 0;  // of a membership
  uint64_t argument = 0;   // of an event that the program wrote itself
  Id* id = nullptr;

  bool is_multicast() const {
    return type == EventType::multicast_join || type == EventType::multicast_error;
  }
  bool is_of_membership(uint32_t handle) const { return is_multicast() && subject == handle; }
};

struct Channel {
  std::function<void()> on_event;
  std::list<IdEvent> events;
  std::set<uint32_t> handles;
};

struct Membership {
  uint32_t handle = 0;
  uint32_t events_reported = 0;
};

// What has been agreed for the QP, from this side.
struct Agreement {
  hw::Psn send_psn;
  hw::Psn receive_psn;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
};

struct Id {
  uint32_t handle = 0;  // the program's name for it, used again later
  uint64_t serial = 0;  // its peers' name for it, never used again
  uint64_t uid = 0;     // 0 until a request is accepted; no event is reported before that
  Channel* channel = nullptr;
  std::vector<std::list<IdEvent>::iterator> unread;
  uint32_t events_reported = 0;

  State state = State::idle;
  PortSpace space{};
  uint8_t qp_type = 0;
  Time deadline = kNever;

  Claim claim;  // holds the source address
  Binding binding;
  Endpoint destination;
  bool has_device = false;
  bool has_route = false;
  Route route;

  bool family_was_set = false;
  std::optional<uint8_t> ack_timeout;
  uint8_t type_of_service = 0;
  uint32_t qkey = 0;

  uint32_t backlog = 0;  // room for requests that the program has not read
  std::vector<Membership> memberships;

  // While resolving, or holding a request back.
  Time give_up_at{};
  bool delayed = false;  // by a rule, which is not asked again
  bool awaits_listener = false;
  bool resolved_in_call = false;

  // From the request on.
  End self;
  End peer;
  Agreement agreement;
  bool passive = false;
  bool is_stream = false;  // on iWARP, where the connection is one of TCP
  bool is_unseen = false;  // its request has not reached the program, which cannot name it yet
  bool reported_disconnect = false;
  bool disconnect_pending = false;  // see Message::then_disconnect
  std::unique_ptr<Message> unanswered;
  uint32_t retries_left = 0;
  Time sent_at{};
  DropReason silence = DropReason::none;  // why the last message did not arrive, if that is known
  std::string ending;                     // why it closed, for calls that come too late

  bool is_datagram() const { return qp_type == IBV_QPT_UD; }
  bool is_live() const { return state >= State::request_sent && state <= State::established; }
  bool has_connection() const { return state >= State::request_sent && state != State::removed; }
};

// The timeouts of Linux's rdma_cm, before time_scale.
inline constexpr Duration kResponseTimeout = std::chrono::milliseconds(4096);
inline constexpr Duration kProgramTimeout = std::chrono::milliseconds(65536);  // after an MRA
inline constexpr uint32_t kRetries = 15;

// What resolving takes without Allowance::instant_resolution. The program's next call must come
// before it ends, so time_scale leaves it alone.
inline constexpr Duration kResolvingTime = std::chrono::milliseconds(2);

// Refuses a call with EINVAL, unless the id is in one of the states.
void require(const Id& id, std::initializer_list<State> states);
void require_device(const Id& id);

}  // namespace sv::sim::cm
