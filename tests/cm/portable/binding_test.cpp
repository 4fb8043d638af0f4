#include <doctest/doctest.h>

#include "fixture/connection.h"

namespace sv::test {
namespace {

TEST_CASE("an address brings its device, and the wildcard none") {
  const Channel channel;
  const Id specific(channel);
  REQUIRE(specific.bind(Address::of_device()) == 0);
  CHECK(specific->verbs != nullptr);
  CHECK(specific->port_num == 1);
  CHECK(specific.local().host() == Address::of_device().host());

  const Id wildcard(channel);
  REQUIRE(wildcard.bind(Address("0.0.0.0")) == 0);
  CHECK(wildcard->verbs == nullptr);
  CHECK(wildcard.local().port() >= 1024);
  CHECK(wildcard.local().port() != specific.local().port());
}

TEST_CASE("a port has one holder in each port space") {
  const Channel channel;
  Id holder(channel);
  REQUIRE(holder.bind(Address::of_device()) == 0);
  const Address held = holder.local();

  const Id rival(channel);
  CHECK(rival.bind(held) == EADDRINUSE);
  CHECK(rival.bind(Address("0.0.0.0", held.port())) == EADDRNOTAVAIL);
  CHECK(Id(channel, RDMA_PS_UDP).bind(held) == 0);
  holder.destroy();
  CHECK(rival.bind(held) == 0);
  CHECK(rival.bind(held) == EINVAL);
}

TEST_CASE("a wildcard holds its port on every address") {
  const Channel channel;
  const Id holder(channel);
  REQUIRE(holder.bind(Address("0.0.0.0")) == 0);
  const uint16_t port = holder.local().port();
  CHECK(Id(channel).bind(holder.local()) == EADDRNOTAVAIL);
  CHECK(Id(channel).bind(Address::of_device(port)) == EADDRNOTAVAIL);

  const Id other_family(channel);
  CHECK(other_family.bind(Address("::", port)) == EADDRNOTAVAIL);
  REQUIRE(other_family.set_option(RDMA_OPTION_ID_AFONLY, 1) == 0);
  CHECK(other_family.bind(Address("::", port)) == 0);
}

TEST_CASE("ids that ask for reuse share an address until one listens") {
  const Channel channel;
  const Id first(channel);
  Id second(channel);
  REQUIRE(first.set_option(RDMA_OPTION_ID_REUSEADDR, 1) == 0);
  REQUIRE(second.set_option(RDMA_OPTION_ID_REUSEADDR, 1) == 0);
  REQUIRE(first.bind(Address::of_device()) == 0);
  CHECK(Id(channel).bind(first.local()) == EADDRINUSE);
  CHECK(second.bind(first.local()) == 0);
  CHECK(error_of(rdma_listen(first.get(), 1)) == EADDRINUSE);

  second.destroy();
  CHECK(error_of(rdma_listen(first.get(), 1)) == 0);
  const Id late(channel);
  REQUIRE(late.set_option(RDMA_OPTION_ID_REUSEADDR, 1) == 0);
  CHECK(late.bind(first.local()) == EADDRINUSE);
}

TEST_CASE("an address of another machine cannot be bound") {
  const Channel channel;
  CHECK(Id(channel).bind(Address("203.0.113.77")) == EADDRNOTAVAIL);
  CHECK(Id(channel).bind(Address("fe80::1")) == EINVAL);
}

TEST_CASE("listening binds an id that has no address") {
  const Channel channel;
  const Id listener(channel);
  REQUIRE(rdma_listen(listener.get(), 1) == 0);
  CHECK(listener.local().host() == "0.0.0.0");
  CHECK(error_of(rdma_listen(listener.get(), 1)) == EINVAL);

  const Client client(Address::of_device(listener.local().port()));
  client.request();
  const Id accepted(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  CHECK(accepted.local().host() == Address::of_device().host());
  CHECK(accepted->verbs != nullptr);
}

TEST_CASE("the IPv6 wildcard takes IPv4 clients too") {
  const Server server(Address("::"));
  const Client client(Address::of_device(server.address().port()));
  client.request();
  const Id accepted(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  CHECK(accepted.peer().host() == Address::of_device().host());
}

TEST_CASE("options are checked") {
  const Channel channel;
  const Id id(channel);
  CHECK(id.set_option(RDMA_OPTION_ID_TOS, uint8_t{32}) == 0);
  CHECK(id.set_option(RDMA_OPTION_ID_TOS, 32) == EINVAL);
  CHECK(id.set_option(RDMA_OPTION_ID_REUSEADDR, uint8_t{1}) == EINVAL);
  CHECK(id.set_option(99, 1) == ENOSYS);
  CHECK(error_of(rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, nullptr, 1)) ==
        EFAULT);
  CHECK(Id(channel, RDMA_PS_UDP).set_option(RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t{14}) == EINVAL);
  REQUIRE(id.bind(Address::of_device()) == 0);
  CHECK(id.set_option(RDMA_OPTION_ID_REUSEADDR, 0) == EINVAL);
}

TEST_CASE("steps cannot be skipped") {
  const Channel channel;
  const Id id(channel);
  REQUIRE(id.bind(Address::of_device()) == 0);
  rdma_conn_param given = parameters();
  CHECK(error_of(rdma_resolve_route(id.get(), 100)) == EINVAL);
  CHECK(error_of(rdma_connect(id.get(), &given)) == EINVAL);
  CHECK(error_of(rdma_accept(id.get(), &given)) == EINVAL);
  CHECK(error_of(rdma_reject(id.get(), nullptr, 0)) == EINVAL);
  CHECK(error_of(rdma_disconnect(id.get())) == EINVAL);
  CHECK(error_of(rdma_resolve_addr(id.get(), nullptr, Address("::1", 7).get(), 100)) == EINVAL);
}

TEST_CASE("a route that was resolved once can be given to another id") {
  const Server server;
  const Client scout(server.address());
  REQUIRE(scout.id->route.num_paths == 1);
  const ibv_sa_path_rec& found = *scout.id->route.path_rec;
  CHECK(found.pkey == 0xffff);

  const Channel channel;
  const Id id(channel);
  REQUIRE(rdma_resolve_addr(id.get(), nullptr, server.address().get(), 2000) == 0);
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  ibv_path_data path{
      .flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
      .path = {.dgid = found.dgid,
               .sgid = found.sgid,
               .dlid = found.dlid,
               .slid = found.slid,
               .pkey = found.pkey,
               .mtu = IBV_MTU_512}};
  REQUIRE(rdma_set_option(id.get(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &path, sizeof path) == 0);
  channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  CHECK(id->route.path_rec->mtu == IBV_MTU_512);
}

}  // namespace
}  // namespace sv::test
