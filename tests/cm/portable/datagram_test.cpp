#include <doctest/doctest.h>

#include "fixture/connection.h"

namespace sv::test {
namespace {

struct Member {
  Member(const Address& to_join, uint32_t flags) : group(to_join), id(channel, RDMA_PS_UDP) {
    must(id.bind(Address::of_device()), "rdma_bind_addr");
    id.create_qp();
    id.post_receive();
    rdma_cm_join_mc_attr_ex join{RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
                                 flags, group.get()};
    must(rdma_join_multicast_ex(id.get(), &join, this), "rdma_join_multicast_ex");
    joined = channel.expect(RDMA_CM_EVENT_MULTICAST_JOIN).ud;
  }
  // librdmacm leaks the membership of an id that is destroyed.
  ~Member() { rdma_leave_multicast(id.get(), group.get()); }

  bool has_received() const {
    ibv_wc completion{};
    return ibv_poll_cq(id->recv_cq, 1, &completion) != 0;
  }

  const Address group;
  Channel channel;
  Id id;
  rdma_ud_param joined{};
};

TEST_CASE("the UDP port space finds the server's QP") {
  const Server server(Address::of_device(), RDMA_PS_UDP);
  const Client client(server.address(), RDMA_PS_UDP);
  const std::string data(181, 'q');
  rdma_conn_param too_long = parameters(data);
  CHECK(error_of(rdma_connect(client.id.get(), &too_long)) == EINVAL);
  client.request(parameters(std::string_view(data).substr(1)));

  const Event request = server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  CHECK(request.data == data.substr(1));
  const Id accepted(request.id);
  accepted.create_qp();
  accepted.post_receive();
  rdma_conn_param given = parameters("here");
  REQUIRE(rdma_accept(accepted.get(), &given) == 0);

  Event found = client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  CHECK(found.data.size() == 136);
  CHECK(found.text() == "here");
  CHECK(found.ud.qp_num == accepted->qp->qp_num);
  CHECK(found.ud.qkey == RDMA_UDP_QKEY);
  client.id.post_send("datagram", &found.ud);
  CHECK(accepted.received() == "datagram");
  CHECK_FALSE(server.channel.has_event());
}

TEST_CASE("a lookup beyond the backlog is refused at once") {
  const Server server(Address::of_device(), RDMA_PS_UDP, 1);
  const Client first(server.address(), RDMA_PS_UDP);
  const Client second(server.address(), RDMA_PS_UDP);
  first.request();
  REQUIRE(server.channel.has_event(std::chrono::seconds(30)));
  second.request();
  CHECK(second.channel.expect(RDMA_CM_EVENT_UNREACHABLE).status == 2);
}

TEST_CASE("a lookup that is turned down ends in UNREACHABLE") {
  Server server(Address::of_device(), RDMA_PS_UDP);
  const Client client(server.address(), RDMA_PS_UDP);
  SUBCASE("by the server") {
    client.request();
    const Id refused(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
    REQUIRE(rdma_reject(refused.get(), "no", 2) == 0);
    const Event answer = client.channel.expect(RDMA_CM_EVENT_UNREACHABLE);
    CHECK(answer.status == 2);
    CHECK(answer.text() == "no");
  }
  SUBCASE("for want of one") {
    server.id.destroy();
    client.request();
    CHECK(client.channel.expect(RDMA_CM_EVENT_UNREACHABLE).status == 1);
  }
}

TEST_CASE("joining a group gives its address") {
  const Address group("239.7.7.7");
  const Member member(group, RDMA_MC_JOIN_FLAG_FULLMEMBER);
  CHECK(member.joined.private_data == &member);
  CHECK(member.joined.qp_num == 0xffffff);
  CHECK(member.joined.qkey == RDMA_UDP_QKEY);
  CHECK(member.joined.ah_attr.is_global == 1);
  CHECK(rdma_leave_multicast(member.id.get(), group.get()) == 0);
  CHECK(error_of(rdma_leave_multicast(member.id.get(), group.get())) == EADDRNOTAVAIL);

  const Id connected(member.channel);
  REQUIRE(connected.bind(Address::of_device()) == 0);
  CHECK(error_of(rdma_join_multicast(connected.get(), group.get(), nullptr)) == EINVAL);
}

TEST_CASE("a group's datagrams reach its full members alone") {
  const Address group("239.7.7.8");
  Member sender(group, RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER);
  const Member staying(group, RDMA_MC_JOIN_FLAG_FULLMEMBER);
  const Member leaving(group, RDMA_MC_JOIN_FLAG_FULLMEMBER);
  const Member elsewhere(Address("239.7.7.9"), RDMA_MC_JOIN_FLAG_FULLMEMBER);
  REQUIRE(rdma_leave_multicast(leaving.id.get(), group.get()) == 0);

  sender.id.post_send("to all", &sender.joined);
  CHECK(sender.id.sent() == IBV_WC_SUCCESS);
  CHECK(staying.id.received() == "to all");
  CHECK_FALSE(sender.has_received());
  CHECK_FALSE(leaving.has_received());
  CHECK_FALSE(elsewhere.has_received());
}

}  // namespace
}  // namespace sv::test
