// One connection manager with nothing around it: the test hands it messages and moves its clock.
#pragma once

#include <doctest/doctest.h>

#include <deque>

#include "sim/cm/connections.h"
#include "sim/os/error.h"
#include "support/files.h"

namespace sv::sim::cm {

using Kinds = std::vector<Kind>;
using Events = std::vector<EventType>;

class Side final : Network, StreamQps {
 public:
  Side(Fabric& fabric, uint32_t slot) : ids(fabric, ProcessId(slot, 1)) {}

  void send(Id&, const Message& message) override { answer(message); }
  void answer(const Message& message) override { outbox.push_back(last = message); }
  void require_idle(const Id&, hw::Qpn) override {}
  bool start(const Id&) override { return qp_is_running = qp_can_start; }
  void confirm(const Id&) override {}
  void stop(const Id&) override { qp_is_running = false; }

  // Each gives what has come since it was last called.
  Kinds sent() {
    Kinds kinds;
    for (const Message& message : std::exchange(outbox, {})) kinds.push_back(message.kind);
    return kinds;
  }
  Events reported() {
    Events types;
    for (; !channel.events.empty(); ids.consume(channel)) {
      types.push_back((event = channel.events.front()).type);
    }
    return types;
  }

  Registry ids;
  Connections protocol{ids, *this, *this};
  Channel channel{[] {}};
  std::deque<Message> outbox;
  Message last;   // sent
  IdEvent event;  // the last that was read
  bool qp_can_start = true;
  bool qp_is_running = false;
};

template <Transport Kind = Transport::infiniband, ibv_qp_type Type = IBV_QPT_RC>
struct Sides {
  static constexpr Endpoint kPlace{.family = Family::ipv4, .space = PortSpace::tcp, .port = 7};

  Sides() {
    listener.uid = 1;
    listener.claim.endpoint = kPlace;
    listener.state = State::bound;
    server.protocol.listen(listener, 2);
  }

  static FabricConfig config() {
    FabricConfig config{.virtual_clock = true};
    config.devices[0].transport = Kind;
    config.devices[0].allowances = {};
    return config;
  }

  Id& routed() {
    Id& id = client.ids.create(client.channel, PortSpace::tcp, Type);
    id.claim.endpoint = id.destination = kPlace;
    id.state = State::route_resolved;
    return id;
  }
  Message request_from(Id& id, uint32_t qpn) {
    client.protocol.connect(id, {.qpn = hw::Qpn(qpn), .initiator_depth = 3, .private_size = 5});
    client.sent();
    return client.last;
  }

  // Each step leaves its message unsent in `last`, with nothing else unread.
  void request() { request_from(active, 11); }
  void offer() {
    request();
    server.protocol.receive(client.last);
    REQUIRE(server.reported() == Events{EventType::connect_request});
    passive = server.ids.with_handle(server.event.subject);
  }
  void accept() {
    offer();
    server.protocol.accept(*passive, {.qpn = hw::Qpn(22), .responder_resources = 2}, 2);
    server.sent();
  }
  void confirm() {
    accept();
    client.protocol.receive(server.last);
    if (Kind != Transport::iwarp) client.protocol.establish(active);
    client.reported();
    REQUIRE(client.sent() == Kinds{cm::Kind::rtu});
  }
  void establish() {
    confirm();
    server.protocol.receive(client.last);
    REQUIRE(server.reported() == Events{EventType::established});
  }

  // Moves the clock to the side's next deadline, and gives how far.
  Duration time_out(Side& side) {
    const Time before = fabric->now();
    REQUIRE(side.ids.next_deadline() != kNever);
    fabric->header().virtual_now = side.ids.next_deadline();
    side.protocol.expire(*side.ids.take_due(fabric->now()));
    return fabric->now() - before;
  }

  test::TempFolder folder;
  std::unique_ptr<Fabric> fabric = Fabric::create(folder.path(), config());
  Side client{*fabric, 0};
  Side server{*fabric, 1};
  Id& listener = server.ids.create(server.channel, PortSpace::tcp, Type);
  Id& active = routed();
  Id* passive = nullptr;
};

template <class Call>
int refusal_of(const Call& call) try {
  call();
  return 0;
} catch (const Error& error) {
  return error.number();
}

}  // namespace sv::sim::cm
