#include <doctest/doctest.h>

#include <thread>
#include <utility>

#include "fixture/connection.h"

namespace sv::test {
namespace {

void move_qp(const Id& id, ibv_qp* qp, std::initializer_list<ibv_qp_state> states) {
  for (const ibv_qp_state state : states) {
    ibv_qp_attr attributes{.qp_state = state};
    int mask = 0;
    must(rdma_init_qp_attr(id.get(), &attributes, &mask), "rdma_init_qp_attr");
    must(ibv_modify_qp(qp, &attributes, mask), "ibv_modify_qp");
  }
}

TEST_CASE("a connection carries messages both ways, and each end knows the other") {
  Connection connection;
  const Id& client = connection.client.id;
  const Event request = connection.request();
  CHECK(request.listener == connection.server.id.get());
  CHECK(request.conn.qp_num == client->qp->qp_num);
  CHECK(connection.establish().conn.qp_num == connection.accepted->qp->qp_num);
  CHECK(connection.accepted.peer().port() == client.local().port());
  CHECK(connection.accepted.peer().host() == client.local().host());
  CHECK(connection.accepted.local().port() == connection.server.address().port());

  connection.accepted.post_receive();
  client.post_receive();
  client.post_send("ping");
  CHECK(connection.accepted.received() == "ping");
  connection.accepted.post_send("pong");
  CHECK(client.received() == "pong");
}

TEST_CASE("private data arrives padded to its field, and more is refused") {
  Connection connection;
  const std::string most(255, 'x');
  const auto bytes = [&](size_t count) { return std::string_view(most).substr(0, count); };

  rdma_conn_param too_long = parameters(bytes(57));
  CHECK(error_of(rdma_connect(connection.client.id.get(), &too_long)) == EINVAL);
  CHECK(connection.request(parameters(bytes(56))).data == bytes(56));

  SUBCASE("a reply") {
    connection.accept(parameters(bytes(196)));
    CHECK(connection.establish().data == bytes(196));
  }
  SUBCASE("a short reply") {
    connection.accept(parameters("yes"));
    CHECK(connection.establish().data == "yes" + std::string(193, '\0'));
  }
  SUBCASE("too long a reply, which rejects") {
    too_long = parameters(bytes(197));
    CHECK(error_of(rdma_accept(connection.accepted.get(), &too_long)) == EINVAL);
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
  }
  SUBCASE("a rejection") {
    CHECK(error_of(rdma_reject(connection.accepted.get(), most.data(), 149)) == EINVAL);
    REQUIRE(rdma_reject(connection.accepted.get(), most.data(), 148) == 0);
    const Event rejection = connection.client.channel.expect(RDMA_CM_EVENT_REJECTED);
    CHECK(rejection.status == 28);
    CHECK(rejection.data == bytes(148));
  }
}

TEST_CASE("read depths and retry counts are negotiated") {
  Connection connection;
  const Event request = connection.request(
      {.responder_resources = 2, .initiator_depth = 8, .retry_count = 5, .rnr_retry_count = 9});
  CHECK(request.conn.responder_resources == 8);
  CHECK(request.conn.initiator_depth == 2);
  CHECK(request.conn.retry_count == 5);
  CHECK(request.conn.rnr_retry_count == 7);

  connection.accept(
      {.responder_resources = 4, .initiator_depth = 1, .retry_count = 1, .rnr_retry_count = 3});
  const Event reply = connection.establish();
  CHECK(reply.conn.responder_resources == 1);
  CHECK(reply.conn.initiator_depth == 4);

  const ibv_qp_attr active = connection.client.id.query_qp();
  const ibv_qp_attr passive = connection.accepted.query_qp();
  CHECK(active.max_rd_atomic == 4);
  CHECK(active.max_dest_rd_atomic == 1);
  CHECK(passive.max_rd_atomic == 1);
  CHECK(passive.max_dest_rd_atomic == 4);
  CHECK(active.retry_cnt == 5);
  CHECK(passive.retry_cnt == 5);
  CHECK(active.rnr_retry == 3);
  CHECK(passive.rnr_retry == 7);
  CHECK(active.min_rnr_timer == 0);
  CHECK(active.sq_psn == passive.rq_psn);
}

TEST_CASE("the ACK timeout option reaches the QP") {
  Connection connection;
  REQUIRE(connection.client.id.set_option(RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t{21}) == 0);
  connection.establish();
  CHECK(connection.client.id.query_qp().timeout == 21);
}

TEST_CASE("a port that nobody listens on rejects with reason 8") {
  const Channel channel;
  const Id silent(channel);
  REQUIRE(silent.bind(Address::of_device()) == 0);
  const Client client(silent.local());
  client.request();
  CHECK(client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 8);
  CHECK(client.id.query_qp().qp_state == IBV_QPS_ERR);
}

TEST_CASE("destroying an id in mid-connection rejects") {
  Connection connection;
  SUBCASE("a listener, with the request unread") {
    connection.client.request();
    REQUIRE(connection.server.channel.has_event(std::chrono::seconds(30)));
    connection.server.id.destroy();
    CHECK_FALSE(connection.server.channel.has_event());
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
  }
  SUBCASE("the id of a request") {
    connection.request();
    connection.accepted.destroy();
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
  }
  SUBCASE("a client, with the reply unread") {
    connection.accept();
    REQUIRE(connection.client.channel.has_event(std::chrono::seconds(30)));
    connection.client.id.destroy();
    CHECK(connection.server.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
  }
  SUBCASE("a client, before the accept") {
    connection.request();
    connection.client.id.destroy();
    CHECK(connection.server.channel.stays_quiet());
    rdma_conn_param given = parameters();
    const int error = error_of(rdma_accept(connection.accepted.get(), &given));
    if (error == 0) connection.server.channel.expect(RDMA_CM_EVENT_REJECTED);
    CHECK((error == 0 || error == EINVAL));
  }
}

TEST_CASE("a request beyond the backlog comes again later") {
  const Server server(Address::of_device(), RDMA_PS_TCP, 1);
  const Client first(server.address());
  const Client second(server.address());
  first.request();
  REQUIRE(server.channel.has_event(std::chrono::seconds(30)));
  second.request();
  CHECK(second.channel.stays_quiet());
  const Id one(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  CHECK(one.peer().port() == first.id.local().port());
  const Id two(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  CHECK(two.peer().port() == second.id.local().port());
}

TEST_CASE("a request that names a connected QP is stale, and ends that connection") {
  Connection connection;
  connection.establish();
  const Channel channel;
  const Id second(channel);
  second.resolve(channel, connection.server.address());
  rdma_conn_param given = parameters();
  given.qp_num = connection.client.id->qp->qp_num;
  REQUIRE(rdma_connect(second.get(), &given) == 0);
  CHECK(channel.expect(RDMA_CM_EVENT_REJECTED).status == 10);
  connection.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_CASE("a disconnect completes once the peer answers it") {
  Connection connection;
  connection.establish();
  REQUIRE(rdma_disconnect(connection.client.id.get()) == 0);
  CHECK(connection.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED).status == 0);
  CHECK(connection.accepted.query_qp().qp_state == IBV_QPS_RTS);
  CHECK(connection.client.channel.stays_quiet());

  REQUIRE(rdma_disconnect(connection.accepted.get()) == 0);
  CHECK(connection.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED).status == 0);
  connection.client.channel.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  connection.server.channel.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  CHECK(rdma_disconnect(connection.client.id.get()) == 0);
}

TEST_CASE("both ends may disconnect at once") {
  Connection connection;
  connection.establish();
  REQUIRE(rdma_disconnect(connection.client.id.get()) == 0);
  REQUIRE(rdma_disconnect(connection.accepted.get()) == 0);
  CHECK(connection.client.channel.next().type == RDMA_CM_EVENT_DISCONNECTED);
  CHECK(connection.server.channel.next().type == RDMA_CM_EVENT_DISCONNECTED);
}

TEST_CASE("destroying a connected id disconnects, and destroying its listener does not") {
  Connection connection;
  connection.establish();
  connection.server.id.destroy();
  CHECK(connection.client.channel.stays_quiet());
  connection.accepted.destroy();
  CHECK(connection.client.channel.next().type == RDMA_CM_EVENT_DISCONNECTED);
}

TEST_CASE("a program that owns its QP gets CONNECT_RESPONSE, and establishes") {
  Connection connection;
  const Id& client = connection.client.id;
  ibv_qp* const qp = std::exchange(client->qp, nullptr);
  ibv_qp_attr early{.qp_state = IBV_QPS_RTR};
  int mask = 0;
  rdma_conn_param given = parameters();
  given.qp_num = qp->qp_num;
  connection.request(given);
  CHECK(error_of(rdma_init_qp_attr(client.get(), &early, &mask)) == EINVAL);
  CHECK(error_of(rdma_notify(connection.accepted.get(), IBV_EVENT_COMM_EST)) == EINVAL);

  connection.accepted.post_receive();
  connection.accept();
  connection.client.channel.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  move_qp(client, qp, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS});
  CHECK(connection.server.channel.stays_quiet());
  SUBCASE("with rdma_establish") { REQUIRE(rdma_establish(client.get()) == 0); }
  SUBCASE("or its peer with rdma_notify") {
    REQUIRE(rdma_notify(connection.accepted.get(), IBV_EVENT_COMM_EST) == 0);
  }
  connection.server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  CHECK(error_of(rdma_notify(connection.accepted.get(), IBV_EVENT_COMM_EST)) == EISCONN);

  client->qp = qp;
  client.post_send("mine");
  CHECK(connection.accepted.received() == "mine");
}

TEST_CASE("synchronous ids connect") {
  const auto endpoint = [](uint16_t port, int flags) {
    const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* found = nullptr;
    must(rdma_getaddrinfo(Address::of_device().host().c_str(), std::to_string(port).c_str(), &hints,
                          &found),
         "rdma_getaddrinfo");
    rdma_cm_id* id = nullptr;
    must(rdma_create_ep(&id, found, nullptr, nullptr), "rdma_create_ep");
    rdma_freeaddrinfo(found);
    return Id(id);
  };
  Id listener = endpoint(0, RAI_PASSIVE);
  const uint16_t port = listener.local().port();
  const Id early = endpoint(port, 0);
  early.create_qp();
  CHECK(error_of(rdma_connect(early.get(), nullptr)) == ECONNREFUSED);

  REQUIRE(rdma_listen(listener.get(), 1) == 0);
  std::string received;
  std::thread server([&] {
    rdma_cm_id* request = nullptr;
    must(rdma_get_request(listener.get(), &request), "rdma_get_request");
    const Id accepted(request);
    accepted.create_qp();
    accepted.post_receive();
    must(rdma_accept(request, nullptr), "rdma_accept");
    received = accepted.received();
  });
  const Id client = endpoint(port, 0);
  client.create_qp();
  CHECK(rdma_connect(client.get(), nullptr) == 0);
  client.post_send("in step");
  server.join();
  CHECK(received == "in step");
}

TEST_CASE("U5: flushes can be polled after DISCONNECTED") {
  Connection connection;
  connection.request();
  for (uint64_t wr_id = 1; wr_id <= 3; ++wr_id) connection.accepted.post_receive(wr_id);
  connection.establish();
  REQUIRE(rdma_disconnect(connection.accepted.get()) == 0);
  connection.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  REQUIRE(rdma_disconnect(connection.client.id.get()) == 0);
  connection.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);

  for (uint64_t wr_id = 1; wr_id <= 3; ++wr_id) {
    const ibv_wc flush = next_completion(connection.accepted->recv_cq);
    CHECK(flush.wr_id == wr_id);
    CHECK(flush.status == IBV_WC_WR_FLUSH_ERR);
  }
}

TEST_CASE("U6: an accept with no RNR retries fails the client's first early send") {
  Connection connection;
  rdma_conn_param forgetful = parameters();
  forgetful.rnr_retry_count = 0;
  connection.accept(forgetful);
  connection.establish();
  connection.client.id.post_send("too soon");
  CHECK(connection.client.id.sent() == IBV_WC_RNR_RETRY_EXC_ERR);
}

}  // namespace
}  // namespace sv::test
