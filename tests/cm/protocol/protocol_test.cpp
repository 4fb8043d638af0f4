// Each handler is given its message early, in time, twice and late.
#include "side.h"

namespace sv::sim::cm {
namespace {

using enum EventType;
using Rc = Sides<>;
using Ud = Sides<Transport::infiniband, IBV_QPT_UD>;
using Iwarp = Sides<Transport::iwarp>;

TEST_CASE_FIXTURE(Rc, "REQ") {
  SUBCASE("opens an id, with the depths crossed and the private data padded") {
    offer();
    CHECK(server.event.parameters.responder_resources == 3);
    CHECK(server.event.parameters.private_size == 56);
    CHECK(passive->agreement.send_psn == active.agreement.receive_psn);
    CHECK(server.sent().empty());
  }
  SUBCASE("again, before the program has answered, gets an MRA") {
    offer();
    server.protocol.receive(client.last);
    CHECK(server.sent() == Kinds{Kind::mra});
  }
  SUBCASE("again, after that, is ignored") {
    accept();
    server.protocol.receive(client.last);
    CHECK(server.sent().empty());
  }
  SUBCASE("for no listener is rejected") {
    request();
    server.protocol.abandon(listener);
    server.protocol.receive(client.last);
    CHECK(server.sent() == Kinds{Kind::rej});
    CHECK(server.last.status == kRejectNoListener);
  }
  SUBCASE("for another type of QP is rejected") {
    listener.qp_type = IBV_QPT_UC;
    server.protocol.receive(request_from(active, 11));
    CHECK(server.last.status == kRejectByProgram);
  }
  SUBCASE("beyond the backlog is dropped, and taken when there is room") {
    for (const uint32_t qpn : {1, 2, 3}) server.protocol.receive(request_from(routed(), qpn));
    CHECK(server.reported().size() == 2);
    CHECK(server.sent().empty());
    server.protocol.receive(client.last);
    CHECK(server.reported() == Events{connect_request});
  }
  SUBCASE("from a QP that is connected is stale, and ends that connection") {
    establish();
    server.protocol.receive(request_from(routed(), 11));
    CHECK(server.outbox.front().status == kRejectStale);
    CHECK(server.sent() == Kinds{Kind::rej, Kind::dreq});
  }
  SUBCASE("from a QP in its time-wait is not") {
    establish();
    client.protocol.disconnect(active);
    server.protocol.receive(client.last);
    server.protocol.disconnect(*passive);
    server.protocol.receive(request_from(routed(), 11));
    CHECK(server.reported() == Events{disconnected, connect_request});
  }
  CHECK(server.reported().empty());
}

TEST_CASE_FIXTURE(Rc, "REP") {
  accept();
  const Message reply = server.last;
  SUBCASE("settles the agreement, and is answered by the state that it comes in") {
    client.protocol.receive(reply);
    CHECK(client.reported() == Events{connect_response});
    CHECK(active.agreement.initiator_depth == 2);
    CHECK(active.peer.qpn == hw::Qpn(22));
    CHECK(client.ids.next_deadline() == kNever);
    client.protocol.receive(reply);
    client.protocol.establish(active);
    client.protocol.receive(reply);
    CHECK(client.sent() == Kinds{Kind::mra, Kind::rtu, Kind::rtu});
  }
  SUBCASE("to an id that has given up is ignored") {
    client.protocol.abandon(active);
    client.sent();
    client.protocol.receive(reply);
    CHECK(client.sent().empty());
  }
  SUBCASE("from a QP that is connected is stale") {
    client.protocol.receive(reply);
    client.protocol.establish(active);
    client.reported();
    server.protocol.receive(request_from(routed(), 12));
    server.reported();
    server.protocol.accept(*server.ids.with_handle(server.event.subject), {hw::Qpn(22)}, 3);
    client.protocol.receive(server.last);
    CHECK(client.sent() == Kinds{Kind::rej, Kind::dreq});
  }
  CHECK(client.reported().empty());
}

TEST_CASE_FIXTURE(Rc, "RTU establishes once, and not after rdma_notify or a DREQ") {
  confirm();
  const Message ready = client.last;
  Events expected{established};
  SUBCASE("in time") { server.protocol.receive(ready); }
  SUBCASE("after rdma_notify") { server.protocol.notify(*passive, IBV_EVENT_COMM_EST); }
  SUBCASE("after a DREQ") {
    client.protocol.disconnect(active);
    server.protocol.receive(client.last);
    expected = {disconnected};
  }
  server.protocol.receive(ready);
  CHECK(server.reported() == expected);
  CHECK(server.ids.next_deadline() == kNever);
  CHECK(refusal_of([&] { server.protocol.notify(*passive, IBV_EVENT_COMM_EST); }) != 0);
}

TEST_CASE_FIXTURE(Rc, "REJ") {
  SUBCASE("closes a request once") {
    offer();
    server.protocol.reject(*passive, {}, kRejectByProgram);
    client.protocol.receive(server.last);
    client.protocol.receive(server.last);
    CHECK(client.reported() == Events{rejected});
    CHECK(client.event.status == kRejectByProgram);
    CHECK(client.event.parameters.private_size == 148);
    CHECK(refusal_of([&] { client.protocol.establish(active); }) == EINVAL);
  }
  SUBCASE("finds an id that its sender cannot name yet") {
    accept();
    client.protocol.abandon(active);
    server.protocol.receive(client.last);
    CHECK(server.reported() == Events{rejected});
    CHECK(server.event.status == kRejectTimeout);
  }
  SUBCASE("from another id is ignored") {
    establish();
    Message stray = client.last;
    stray.kind = Kind::rej;
    ++stray.from.id;
    server.protocol.receive(stray);
    CHECK(passive->state == State::established);
  }
}

TEST_CASE_FIXTURE(Rc, "DREQ and DREP") {
  establish();
  client.protocol.disconnect(active);
  const Message farewell = client.last;
  SUBCASE("wait for the peer's program, and then for the time-wait") {
    server.protocol.receive(farewell);
    server.protocol.receive(farewell);
    CHECK(server.reported() == Events{disconnected});
    CHECK(server.sent().empty());
    server.protocol.disconnect(*passive);
    server.protocol.receive(farewell);
    CHECK(server.sent() == Kinds{Kind::drep, Kind::drep});
    CHECK(client.reported().empty());
    client.protocol.receive(server.last);
    client.protocol.receive(server.last);
    CHECK(time_out(client) == std::chrono::milliseconds(512));
    CHECK(client.reported() == Events{disconnected, timewait_exit});
  }
  SUBCASE("may cross") {
    server.protocol.disconnect(*passive);
    client.protocol.receive(server.last);
    server.protocol.receive(farewell);
    CHECK(client.reported() == Events{disconnected});
    CHECK(server.reported() == Events{disconnected});
  }
  SUBCASE("for an id that has gone") {
    server.protocol.abandon(*passive);
    server.ids.erase(*passive);
    server.protocol.receive(farewell);
    CHECK(server.sent() == Kinds{Kind::dreq, Kind::drep});
  }
  SUBCASE("a DREP that was not asked for is ignored") {
    Message early = farewell;
    early.kind = Kind::drep;
    server.protocol.receive(early);
    CHECK(passive->state == State::established);
  }
}

TEST_CASE_FIXTURE(Rc, "an unanswered message is sent 16 times") {
  Side* side = &client;
  EventType end = unreachable;
  SUBCASE("REQ") { request(); }
  SUBCASE("REP") {
    accept();
    side = &server;
  }
  SUBCASE("DREQ") {
    establish();
    client.protocol.disconnect(active);
    client.sent();
    end = disconnected;
  }
  const Kind kind = side->last.kind;
  for (int tries = 0; tries < 16; ++tries) CHECK(time_out(*side) == kResponseTimeout);
  CHECK(side->sent() == Kinds(15, kind));
  CHECK(side->reported() == Events{end});
  CHECK(side->event.status == -ETIMEDOUT);
}

TEST_CASE_FIXTURE(Rc, "an MRA lengthens the wait for an answer, and no other") {
  offer();
  server.protocol.receive(client.last);
  const Message patience = server.last;
  client.protocol.receive(patience);
  CHECK(time_out(client) == kProgramTimeout);
  server.protocol.accept(*passive, {}, 2);
  client.protocol.receive(server.last);
  client.protocol.receive(patience);
  CHECK(client.ids.next_deadline() == kNever);
}

TEST_CASE_FIXTURE(Rc, "a peer's end and a rule's verdict are each reported once") {
  Message news{.kind = Kind::gone, .cause = Cause::process_ended};
  EventType expected = disconnected;
  SUBCASE("gone, before the reply") {
    request();
    expected = rejected;
  }
  SUBCASE("gone, once established") { establish(); }
  SUBCASE("gone, while disconnecting") {
    establish();
    client.protocol.disconnect(active);
  }
  SUBCASE("a failure") {
    request();
    news = {.kind = Kind::failure, .cause = Cause::rule, .event = expected = connect_error};
  }
  news.from = active.peer;
  news.to = active.self;
  client.protocol.receive(news);
  client.protocol.receive(news);
  CHECK(client.reported() == Events{expected});
}

TEST_CASE_FIXTURE(Ud, "SIDR_REQ and SIDR_REP") {
  SUBCASE("give the server's QP once") {
    offer();
    server.protocol.receive(client.last);
    server.protocol.accept(*passive, {hw::Qpn(22)}, 2);
    CHECK(server.sent() == Kinds{Kind::sidr_rep});
    client.protocol.receive(server.last);
    client.protocol.receive(server.last);
    CHECK(client.reported() == Events{established});
    CHECK(client.event.parameters.qpn == hw::Qpn(22));
  }
  SUBCASE("beyond the backlog are refused at once") {
    for (const uint32_t qpn : {1, 2, 3}) server.protocol.receive(request_from(routed(), qpn));
    CHECK(server.sent() == Kinds{Kind::sidr_rep});
    client.protocol.receive(server.last);
    CHECK(client.reported() == Events{unreachable});
    CHECK(client.event.status == kLookupRejected);
  }
}

TEST_CASE_FIXTURE(Iwarp, "on iWARP") {
  SUBCASE("a close waits for no program, and outlasts the loss of its messages") {
    establish();
    CHECK((client.qp_is_running && server.qp_is_running));
    client.protocol.lose_qp(active);
    CHECK(client.reported() == Events{disconnected});
    time_out(client);
    server.protocol.receive(client.last);
    CHECK(server.reported() == Events{disconnected});
    CHECK_FALSE((client.qp_is_running || server.qp_is_running));
    SUBCASE("answered") { client.protocol.receive(server.last); }
    SUBCASE("never answered") {
      for (int tries = 0; tries < 15; ++tries) time_out(client);
    }
    CHECK(client.ids.next_deadline() == kNever);
    CHECK(server.ids.next_deadline() == kNever);
  }
  SUBCASE("a QP that cannot start fails the connection, which its peer has already had") {
    accept();
    client.qp_can_start = false;
    client.protocol.receive(server.last);
    CHECK(client.reported() == Events{connect_error});
    server.protocol.receive(client.last);
    CHECK(server.reported() == Events{established, disconnected});
  }
  CHECK(client.reported().empty());
}

}  // namespace
}  // namespace sv::sim::cm
