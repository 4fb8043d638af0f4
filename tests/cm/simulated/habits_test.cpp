// What a program may not count on, and the rules on reusing and destroying that --check holds it
// to.
#include <doctest/doctest.h>
#include <unistd.h>

#include <thread>

#include "fixture/connection.h"
#include "fixture/traced.h"

namespace sv::test {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

const std::string kStrict = R"("profile": "strict")";

TEST_CASE("requests that a full backlog dropped come again together") {
  under({"", R"("time_scale": 0.05)"}, [] {
    constexpr int kBacklog = 32;
    const Server server(Address::of_device(), RDMA_PS_TCP, kBacklog);
    const Address address = server.address();
    const Child child([&](const Child::Tell& tell) {
      const Channel channel;
      std::vector<Id> ids;
      for (int count = 0; count < 2 * kBacklog; ++count) {
        ids.emplace_back(channel).resolve(channel, address);
      }
      rdma_conn_param given = parameters();
      for (const Id& id : ids) must(rdma_connect(id.get(), &given), "rdma_connect");
      tell(1);
      pause();
    });
    child.hear();
    std::this_thread::sleep_for(milliseconds(50));
    std::vector<Id> requests;
    // One for each time-out would take 32 of them.
    const auto give_up = Clock::now() + 16 * milliseconds(205);
    while (requests.size() < size_t{2} * kBacklog && Clock::now() < give_up) {
      requests.emplace_back(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
    }
    CHECK(requests.size() == 2 * kBacklog);
  });
}

// Gives the event that follows a second request with the QP number of the first.
rdma_cm_event_type after_sharing_a_number() {
  const Server server;
  const Channel channel;
  const std::array ids{Id(channel), Id(channel)};
  for (const Id& id : ids) id.resolve(channel, server.address());
  rdma_conn_param given = parameters();
  given.qp_num = 0xabcde;
  for (const Id& id : ids) must(rdma_connect(id.get(), &given), "rdma_connect");
  const Id first(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  while (!server.channel.has_event(milliseconds(1))) {
    if (channel.has_event()) return channel.next().type;
  }
  const Id second(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  return RDMA_CM_EVENT_CONNECT_REQUEST;
}

TEST_CASE("a made-up QP number can be shared, by an allowance") {
  under({"", "", {"the allowance made_up_qp_numbers"}, true},
        [] { CHECK(after_sharing_a_number() == RDMA_CM_EVENT_CONNECT_REQUEST); });
  under({"", kStrict, {"takes this one for stale"}},
        [] { CHECK(after_sharing_a_number() == RDMA_CM_EVENT_REJECTED); });
}

TEST_CASE("under strict, data can come before ESTABLISHED") {
  under({"", kStrict}, [] {
    Connection connection;
    connection.accept();
    connection.accepted.post_receive();
    REQUIRE(connection.client.channel.has_event(std::chrono::seconds(30)));
    const auto before = Clock::now();
    connection.client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    connection.client.id.post_send("early");
    connection.server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    CHECK(Clock::now() - before >= milliseconds(2));
    CHECK(connection.accepted.received() == "early");
  });
}

TEST_CASE("under strict, a QP's async event comes after its flushes") {
  under({"", kStrict}, [] {
    Connection connection;
    connection.establish();
    connection.accepted.post_receive();
    ibv_sge piece{reinterpret_cast<uintptr_t>(&connection), 1};
    ibv_send_wr write{.sg_list = &piece,
                      .num_sge = 1,
                      .opcode = IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_INLINE};
    ibv_send_wr* refused = nullptr;
    const auto before = Clock::now();
    REQUIRE(ibv_post_send(connection.client.id->qp, &write, &refused) == 0);
    CHECK(connection.accepted.received() == ibv_wc_status_str(IBV_WC_WR_FLUSH_ERR));
    ibv_async_event event{};
    REQUIRE(ibv_get_async_event(connection.accepted->verbs, &event) == 0);
    ibv_ack_async_event(&event);
    CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR);
    CHECK(Clock::now() - before >= milliseconds(2));
  });
}

TEST_CASE("on iWARP, a WRITE of the side that accepted is held back only if that is asked for") {
  for (const bool holds : {false, true}) {
    const std::string settings =
        R"("profile": "iwarp", "devices": [{"behaviour": {"hold_early_rdma": )" +
        std::string(holds ? "true" : "false") + "}}]";
    under({"", settings}, [&] {
      Connection connection;
      connection.establish();
      connection.accepted.post_receive();
      ibv_send_wr write{.opcode = IBV_WR_RDMA_WRITE};
      ibv_send_wr* refused = nullptr;
      REQUIRE(ibv_post_send(connection.accepted->qp, &write, &refused) == 0);
      if (holds) {
        CHECK(connection.server.channel.stays_quiet());
        ibv_wc completion{};
        CHECK(ibv_poll_cq(connection.accepted->send_cq, 1, &completion) == 0);
        connection.client.id.post_send("first");
      }
      CHECK(connection.accepted.sent() == IBV_WC_SUCCESS);
    });
  }
}

// Gives the QP of a connection that has just ended to another id.
void connect_again(bool waits) {
  Connection connection;
  connection.establish();
  must(rdma_disconnect(connection.client.id.get()), "rdma_disconnect");
  connection.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  connection.accepted.destroy();
  connection.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  if (waits) connection.client.channel.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  const Channel channel;
  const Id next(channel);
  next.resolve(channel, connection.server.address());
  rdma_conn_param given = parameters();
  given.qp_num = connection.client.id->qp->qp_num;
  must(rdma_connect(next.get(), &given), "rdma_connect");
  const Event request = connection.server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  CHECK(Id(request.id).peer().port() == next.local().port());
}

TEST_CASE("a QP is reused only after TIMEWAIT_EXIT") {
  under({.settings = R"("time_scale": 100)",
         .explained = {"qp-reused-early", "is still in its time-wait"},
         .check = true,
         .fails = true},
        [] { connect_again(false); });
  under({.settings = R"("time_scale": 0.1)", .check = true, .unsaid = {"cm-destroy-order"}},
        [] { connect_again(true); });
}

TEST_CASE("a QP goes before its id, and an id before its channel") {
  under({.explained = {"cm-destroy-order", "is destroyed before its QP", "closed with 1 id"},
         .check = true},
        [] {
          const Server server;
          rdma_event_channel* const channel = rdma_create_event_channel();
          rdma_cm_id* id = nullptr;
          must(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
          rdma_destroy_event_channel(channel);

          const Channel other;
          must(rdma_create_id(other.get(), &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
          must(rdma_resolve_addr(id, nullptr, server.address().get(), 2000), "rdma_resolve_addr");
          other.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
          must(rdma_resolve_route(id, 2000), "rdma_resolve_route");
          other.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
          ibv_qp_init_attr wanted{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
          must(rdma_create_qp(id, nullptr, &wanted), "rdma_create_qp");
          must(rdma_connect(id, nullptr), "rdma_connect");
          CHECK(rdma_destroy_id(id) == 0);
        });
}

}  // namespace
}  // namespace sv::test
