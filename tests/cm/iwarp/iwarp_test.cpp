// What holds on any iWARP device. The suite "adapter" has the rules that Soft-iWARP waives, and the
// suite "siw" what it does instead.
#include <doctest/doctest.h>

#include "fixture/connection.h"

namespace sv::test {
namespace {

const std::string kFlushed = ibv_wc_status_str(IBV_WC_WR_FLUSH_ERR);

int move_to(const Id& id, ibv_qp_state state) {
  ibv_qp_attr wanted{.qp_state = state};
  return ibv_modify_qp(id->qp, &wanted, IBV_QP_STATE);
}

struct Memory {
  Memory(const Id& id, int rights)
      : region(ibv_reg_mr(id->pd, bytes.data(), bytes.size(), rights | IBV_ACCESS_LOCAL_WRITE),
               ibv_dereg_mr) {}

  std::array<char, 16> bytes{};
  std::unique_ptr<ibv_mr, int (*)(ibv_mr*)> region;
};

int post(const Id& id, ibv_wr_opcode opcode, const Memory& local, const Memory& remote) {
  ibv_sge piece{reinterpret_cast<uintptr_t>(local.bytes.data()), 8, local.region->lkey};
  ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {reinterpret_cast<uintptr_t>(remote.bytes.data()), remote.region->rkey};
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(id->qp, &request, &refused);
}

// The server has a receive posted.
struct Connected : Connection {
  Connected() {
    rdma_conn_param given = parameters();
    given.responder_resources = given.initiator_depth = 1;
    request(given);
    accepted.post_receive();
    accept(given);
    establish();
  }

  // Neither program has to do anything for it, and there is no time-wait.
  void expect_end() const {
    CHECK(client.channel.expect(RDMA_CM_EVENT_DISCONNECTED).status == 0);
    CHECK(server.channel.expect(RDMA_CM_EVENT_DISCONNECTED).status == 0);
    CHECK(accepted.received() == kFlushed);
    CHECK(rdma_disconnect(accepted.get()) == 0);
    CHECK(server.channel.stays_quiet());
    CHECK_FALSE(client.channel.has_event());
  }
};

TEST_CASE_FIXTURE(Connection, "the device is an RNIC, with nothing of InfiniBand's addressing") {
  ibv_context* const context = client.id->verbs;
  CHECK(context->device->transport_type == IBV_TRANSPORT_IWARP);
  CHECK(context->device->node_type == IBV_NODE_RNIC);
  CHECK(client.id->route.num_paths == 0);
  ibv_port_attr port{};
  REQUIRE(ibv_query_port(context, 1, &port) == 0);
  CHECK(port.link_layer == IBV_LINK_LAYER_ETHERNET);
  CHECK(port.gid_tbl_len == 1);
  CHECK(port.pkey_tbl_len == 0);
  ibv_device_attr device{};
  REQUIRE(ibv_query_device(context, &device) == 0);
  CHECK(device.max_sge_rd == 1);
  CHECK(device.atomic_cap == IBV_ATOMIC_NONE);
  ibv_ah_attr path{.is_global = 1, .port_num = 1};
  CHECK((ibv_create_ah(client.id->pd, &path) == nullptr ? errno : 0) == EOPNOTSUPP);
  ibv_qp_init_attr wanted{.send_cq = client.id->send_cq,
                          .recv_cq = client.id->recv_cq,
                          .cap = {1, 1, 1, 1},
                          .qp_type = IBV_QPT_UD};
  CHECK((ibv_create_qp(client.id->pd, &wanted) == nullptr ? errno : 0) == EOPNOTSUPP);
}

TEST_CASE_FIXTURE(Connection, "only the connection manager connects, and only a QP") {
  CHECK(move_to(client.id, IBV_QPS_RTR) == 0);
  CHECK(move_to(client.id, IBV_QPS_RTS) == EINVAL);
  rdma_destroy_qp(client.id.get());
  rdma_conn_param given = parameters();
  CHECK(error_of(rdma_connect(client.id.get(), &given)) == EINVAL);
}

TEST_CASE_FIXTURE(Connection, "private data is longer than InfiniBand's, and is not padded") {
  const std::string data(200, 'p');
  rdma_conn_param given = parameters(data);
  given.initiator_depth = 4;
  given.responder_resources = 3;
  const Event offer = request(given);
  CHECK(offer.data == data);
  CHECK(offer.conn.responder_resources == 4);
  CHECK(offer.conn.initiator_depth == 3);
  CHECK(offer.conn.qp_num == 0);
  accept(parameters("yes"));
  CHECK(establish().data == "yes");
  CHECK(rdma_notify(accepted.get(), IBV_EVENT_COMM_EST) == 0);
  CHECK(error_of(rdma_reject(accepted.get(), nullptr, 0)) == EINVAL);
}

TEST_CASE_FIXTURE(Connection, "a rejection carries a negative errno, and flushes") {
  client.id.post_receive();
  request();
  std::string data;
  SUBCASE("by rdma_reject") { REQUIRE(rdma_reject(accepted.get(), (data = "no").data(), 2) == 0); }
  SUBCASE("by rdma_destroy_id") { accepted.destroy(); }
  const Event event = client.channel.expect(RDMA_CM_EVENT_REJECTED);
  CHECK(event.status == -ECONNRESET);
  CHECK(event.data == data);
  CHECK(client.id.received() == kFlushed);
}

TEST_CASE("a request beyond the backlog is reset") {
  const Server server(Address::of_device(), RDMA_PS_TCP, 1);
  const Client first(server.address());
  const Client second(server.address());
  first.request();
  REQUIRE(server.channel.has_event(std::chrono::seconds(30)));
  second.request();
  CHECK(second.channel.expect(RDMA_CM_EVENT_REJECTED).status == -ECONNRESET);
  const Id taken(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  CHECK(rdma_reject(taken.get(), nullptr, 0) == 0);
  first.channel.expect(RDMA_CM_EVENT_REJECTED);
}

TEST_CASE_FIXTURE(Connected, "SEND, WRITE and READ work, and immediate data is refused") {
  client.id.post_receive();
  client.id.post_send("ping");
  CHECK(client.id.sent() == IBV_WC_SUCCESS);
  CHECK(accepted.received() == "ping");
  accepted.post_send("pong");
  CHECK(client.id.received() == "pong");
  Memory source(client.id, 0);
  const Memory sink(client.id, IBV_ACCESS_REMOTE_WRITE);
  const Memory remote(accepted, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
  source.bytes = {"written"};
  REQUIRE(post(client.id, IBV_WR_RDMA_WRITE, source, remote) == 0);
  REQUIRE(post(client.id, IBV_WR_RDMA_READ, sink, remote) == 0);
  CHECK(client.id.sent() == IBV_WC_SUCCESS);
  CHECK(client.id.sent() == IBV_WC_SUCCESS);
  CHECK(sink.bytes == source.bytes);
  CHECK(post(client.id, IBV_WR_SEND_WITH_IMM, source, remote) != 0);
  CHECK(post(client.id, IBV_WR_RDMA_WRITE_WITH_IMM, source, remote) != 0);
}

TEST_CASE_FIXTURE(Connected, "the connection ends with either QP") {
  SUBCASE("rdma_disconnect") { REQUIRE(rdma_disconnect(client.id.get()) == 0); }
  SUBCASE("SQD") { REQUIRE(move_to(client.id, IBV_QPS_SQD) == 0); }
  SUBCASE("ERR") { REQUIRE(move_to(accepted, IBV_QPS_ERR) == 0); }
  SUBCASE("rdma_destroy_qp") { rdma_destroy_qp(client.id.get()); }
  expect_end();
}

TEST_CASE_FIXTURE(Connected, "what was posted before a disconnect arrives") {
  client.id.post_send("last words");
  REQUIRE(rdma_disconnect(client.id.get()) == 0);
  CHECK(accepted.received() == "last words");
}

TEST_CASE_FIXTURE(Connected, "a SEND that finds no receive succeeds, and ends the connection") {
  client.id.post_send("first");
  REQUIRE(accepted.received() == "first");
  accepted.post_receive();
  accepted.post_send("unwanted");
  CHECK(accepted.sent() == IBV_WC_SUCCESS);
  expect_end();
}

TEST_CASE_FIXTURE(Connected, "so does a WRITE that is refused, of which only the target is told") {
  const Memory source(client.id, 0);
  const Memory remote(accepted, 0);
  REQUIRE(post(client.id, IBV_WR_RDMA_WRITE, source, remote) == 0);
  CHECK(client.id.sent() == IBV_WC_SUCCESS);
  ibv_async_event event{};
  REQUIRE(ibv_get_async_event(accepted->verbs, &event) == 0);
  ibv_ack_async_event(&event);
  CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR);
  CHECK(event.element.qp == accepted->qp);
  expect_end();
}

TEST_CASE_FIXTURE(Connected, "a READ that is refused fails") {
  const Memory sink(client.id, IBV_ACCESS_REMOTE_WRITE);
  const Memory remote(accepted, 0);
  REQUIRE(post(client.id, IBV_WR_RDMA_READ, sink, remote) == 0);
  CHECK(client.id.sent() != IBV_WC_SUCCESS);
  client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_CASE("a peer that is killed takes the connection with it") {
  Child child(serve_one);
  const Client client(Address::of_device(child.hear()));
  client.id.post_receive();
  client.request();
  client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  child.hear();
  child.kill();
  client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  CHECK(client.id.received() == kFlushed);
}

ibv_wc_status read_into_local_memory(const Connected& connection) {
  const Memory sink(connection.client.id, 0);
  const Memory remote(connection.accepted, IBV_ACCESS_REMOTE_READ);
  connection.client.id.post_send("in step");
  REQUIRE(connection.client.id.sent() == IBV_WC_SUCCESS);
  REQUIRE(post(connection.client.id, IBV_WR_RDMA_READ, sink, remote) == 0);
  return connection.client.id.sent();
}

TEST_SUITE("adapter") {
  TEST_CASE_FIXTURE(Connected, "the side that accepted waits for the first message") {
    client.id.post_receive();
    accepted.post_send("too soon");
    CHECK(client.channel.stays_quiet());
    ibv_wc completion{};
    CHECK(ibv_poll_cq(client.id->recv_cq, 1, &completion) == 0);
    client.id.post_send("first");
    CHECK(client.id.received() == "too soon");
  }

  TEST_CASE_FIXTURE(Connected, "a READ's buffer needs REMOTE_WRITE") {
    CHECK(read_into_local_memory(*this) == IBV_WC_LOC_PROT_ERR);
    client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  }

  TEST_CASE_FIXTURE(Connection, "where nobody listens, the connection is refused") {
    server.id.destroy();
    client.request();
    CHECK(client.channel.expect(RDMA_CM_EVENT_REJECTED).status == -ECONNREFUSED);
  }
}

TEST_SUITE("siw") {
  TEST_CASE_FIXTURE(Connected, "either side can send first") {
    client.id.post_receive();
    accepted.post_send("first");
    CHECK(client.id.received() == "first");
  }

  TEST_CASE_FIXTURE(Connected, "a READ's buffer needs only LOCAL_WRITE") {
    CHECK(read_into_local_memory(*this) == IBV_WC_SUCCESS);
  }
}

}  // namespace
}  // namespace sv::test
