// The commands that librdmacm writes to the kernel, checked and put in the device's terms.
#pragma once

#include <optional>
#include <span>
#include <variant>

#include "sim/cm/message.h"
#include "sim/config/verb.h"

namespace sv::provider::cm {

struct CreateId {
  uint64_t uid;
  sim::cm::PortSpace space;
  uint8_t qp_type;
};
struct DestroyId {};
struct Bind {
  sim::cm::Endpoint endpoint;
};
struct ResolveAddress {
  sim::cm::Endpoint source;
  sim::cm::Endpoint destination;
  sim::Duration timeout;
};
struct ResolveRoute {
  sim::Duration timeout;
};
struct Query {
  enum class Topic : uint8_t { addresses, path, gids, route };
  Topic topic;
};
struct Listen {
  uint32_t backlog;
};
struct Connect {
  sim::cm::Parameters parameters;
};
struct Accept {
  sim::cm::Parameters parameters;
  uint64_t uid;
};
struct Establish {};
struct Reject {
  sim::cm::Parameters parameters;
  sim::cm::RejectReason reason;
};
struct Disconnect {};
struct InitQpAttributes {
  ibv_qp_state state;
};
struct Notify {
  ibv_event_type event;
};
struct SetOption {
  uint32_t level;
  uint32_t name;
  uint64_t address;
  uint32_t length;
};
struct Join {
  sim::cm::Endpoint group;
  uint64_t uid;
};
struct Leave {
  uint32_t membership;
};
struct Migrate {
  int from_descriptor;
};
struct GetEvent {};
struct WriteEvent {
  sim::cm::EventType type;
  int32_t status;
  uint64_t argument;
};

using Request = std::variant<CreateId, DestroyId, Bind, ResolveAddress, ResolveRoute, Query, Listen,
                             Connect, Accept, Establish, Reject, Disconnect, InitQpAttributes,
                             Notify, SetOption, Join, Leave, Migrate, GetEvent, WriteEvent>;

struct Command {
  Request request;
  std::optional<uint32_t> id;
  uint64_t response = 0;  // an address in the program
  uint16_t response_room = 0;
};

// Pure. Throws sim::Error with the errno that Linux gives.
Command decode(std::span<const std::byte> bytes);

// The call that a command stands for, even one that does not decode; none for the library's own
// queries, and for rdma_establish.
std::optional<sim::Verb> verb_of(std::span<const std::byte> bytes);

}  // namespace sv::provider::cm
