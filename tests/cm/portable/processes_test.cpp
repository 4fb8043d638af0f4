#include <doctest/doctest.h>
#include <unistd.h>

#include "fixture/connection.h"

namespace sv::test {
namespace {

// A child of a process that has used librdmacm has only its parent's device context, on which Linux
// lets it make nothing. So its id names a QP that it does not have.
void accept_without_qp(const Server& server, const Child::Tell& tell) {
  rdma_conn_param given = parameters();
  given.qp_num = 0x1234;
  must(rdma_accept(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id, &given), "rdma_accept");
  server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  tell(1);
}

TEST_CASE("a process that ends disconnects its peers and frees its port") {
  void (*end)() = nullptr;
  SUBCASE("killed") {}
  SUBCASE("exited") {
    end = [] { _exit(0); };
  }
  SUBCASE("replaced by exec") {
    end = [] { execlp("sleep", "sleep", "60", nullptr); };
  }

  Child child([&](const Child::Tell& tell) {
    const Server server;
    tell(server.address().port());
    accept_without_qp(server, tell);
    if (end != nullptr) end();
    pause();
  });
  const Address address = Address::of_device(child.hear());
  const Client client(address);
  CHECK(Id(client.channel).bind(address) == EADDRINUSE);
  client.request();
  client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  child.hear();
  if (end == nullptr) child.kill();

  CHECK(client.channel.expect(RDMA_CM_EVENT_DISCONNECTED).status == 0);
  CHECK(rdma_disconnect(client.id.get()) == 0);
  child.kill();
  CHECK(Id(client.channel).bind(address) == 0);
}

TEST_CASE("a server that is killed before it answers rejects") {
  Child child(listen_idly);
  const Client client(Address::of_device(child.hear()));
  client.request();
  CHECK(client.channel.stays_quiet());
  child.kill();
  CHECK(client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
}

TEST_CASE("a stopped server answers when it goes on") {
  const Child child([](const Child::Tell& tell) {
    const Server server;
    tell(server.address().port());
    accept_without_qp(server, tell);
    pause();
  });
  const Client client(Address::of_device(child.hear()));
  child.stop();
  client.request();
  CHECK(client.channel.stays_quiet());
  child.resume();
  CHECK(client.channel.next().type == RDMA_CM_EVENT_ESTABLISHED);
}

}  // namespace
}  // namespace sv::test
