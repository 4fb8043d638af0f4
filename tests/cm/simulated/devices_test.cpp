// Addresses, and the faults of devices, ports and hosts.
#include <doctest/doctest.h>
#include <infiniband/ib.h>
#include <unistd.h>

#include <cstring>

#include <thread>

#include "fixture/connection.h"
#include "fixture/traced.h"

namespace sv::test {
namespace {

// These addresses exist only on the fabric.
std::string two_devices(const std::string& profile) {
  return R"("time_scale": 0.005, "devices": [
    {"name": "near", "profile": ")" +
         profile + R"(", "addresses": ["198.51.100.1", "2001:db8::1"]},
    {"name": "far", "profile": ")" +
         profile + R"(", "addresses": ["198.51.100.2", "2001:db8::2"]}])";
}

// A test sets the fault off at the moment that it chooses, with Id::query_qp().
std::string on_query(const std::string& action) {
  return R"({"on": "call", "match": {"verb": "ibv_query_qp"}, "nth": 1, )" + action + "}";
}

std::string device_of(const Id& id) { return ibv_get_device_name(id->verbs->device); }

void talk(const Server& server, const Channel& channel, const Id& client) {
  client.create_qp();
  rdma_conn_param given = parameters();
  REQUIRE(rdma_connect(client.get(), &given) == 0);
  const Id accepted = server.accept();
  channel.expect(RDMA_CM_EVENT_ESTABLISHED);
  client.post_send("across");
  CHECK(accepted.received() == "across");
}

TEST_CASE("an address leads to its device") {
  for (const std::string profile : {"default", "roce"}) {
    under({"", two_devices(profile)}, [] {
      for (const std::string prefix : {"198.51.100.", "2001:db8::"}) {
        const Server server(Address(prefix + "2"));
        const Channel channel;
        const Id client(channel);
        REQUIRE(client.bind(Address(prefix + "1")) == 0);
        client.resolve(channel, server.address());
        CHECK(device_of(server.id) == "far");
        CHECK(device_of(client) == "near");
        talk(server, channel, client);
      }
      for (const std::string host : {"127.0.0.1", "127.0.0.9", "::1"}) {
        Connection connection{Address(host)};
        connection.establish();
        CHECK(device_of(connection.accepted) == "near");
        CHECK(connection.accepted.local().host() == host);
      }
    });
  }
}

TEST_CASE("two processes can listen on one port at different addresses") {
  under({"", two_devices("default")}, [] {
    const Child child(listen_idly);
    const Server server(Address("198.51.100.2", child.hear()));
    const Channel channel;
    const Id client(channel);
    client.resolve(channel, server.address());
    talk(server, channel, client);

    const Client astray(Address("198.51.100.1", server.address().port()));
    astray.request();
    CHECK(astray.channel.expect(RDMA_CM_EVENT_REJECTED).status == 8);
  });
}

TEST_CASE("a server's death is heard of before a late retry finds its port empty") {
  under({"", R"("time_scale": 0.1)"}, [] {
    Child server(listen_idly);
    const Address address = Address::of_device(server.hear());
    const Child client([&](const Child::Tell& tell) {
      const Client asking(address);
      asking.request();
      tell(0);
      tell(asking.channel.expect(RDMA_CM_EVENT_REJECTED).status);
    });
    client.hear();
    client.stop();
    server.kill();
    std::this_thread::sleep_for(std::chrono::milliseconds(600));
    client.resume();
    CHECK(client.hear() == 28);
  });
}

TEST_CASE("a request waits a moment for a bound id to listen, unless strict or random") {
  const auto answer_to_early_request = [](bool listens) {
    const Channel channel;
    const Id server(channel);
    must(server.bind(Address::of_device()), "rdma_bind_addr");
    const Client client(server.local());
    client.request();
    if (!listens) return client.channel.next().type;
    must(rdma_listen(server.get(), 1), "rdma_listen");
    while (!channel.has_event(std::chrono::milliseconds(1))) {
      if (client.channel.has_event()) return client.channel.next().type;
    }
    const Event request = channel.next();
    const Id unanswered(request.id);
    return request.type;
  };
  under({"", R"("profile": "strict")"},
        [&] { CHECK(answer_to_early_request(true) == RDMA_CM_EVENT_REJECTED); });
  under({"", "", {"the allowance late_listener"}, true}, [&] {
    CHECK(answer_to_early_request(true) == RDMA_CM_EVENT_CONNECT_REQUEST);
    CHECK(answer_to_early_request(false) == RDMA_CM_EVENT_REJECTED);
  });
  under({"", R"("schedule": "random")"},
        [&] { CHECK(answer_to_early_request(true) == RDMA_CM_EVENT_REJECTED); });
}

TEST_CASE("a request waits a moment for a peer to listen again where it did before") {
  under({}, [] {
    Connection first;
    first.establish();
    const Address address = first.server.address();
    first.server.id.destroy();
    const Client second(address);
    second.request();
    const Server again(address);
    const Id accepted = again.accept();
    CHECK(second.channel.next().type == RDMA_CM_EVENT_ESTABLISHED);
  });
}

TEST_CASE("a GID is an address too, and leaves more room for private data") {
  under({}, [] {
    const Server by_ip;
    sockaddr_storage storage{};
    auto& native = reinterpret_cast<sockaddr_ib&>(storage);
    native.sib_family = AF_IB;
    REQUIRE(ibv_query_gid(by_ip.id->verbs, 1, 0, reinterpret_cast<ibv_gid*>(&native.sib_addr)) ==
            0);
    Connection connection{Address(reinterpret_cast<sockaddr*>(&storage))};
    const std::string data(92, 'g');
    CHECK(connection.request(parameters(data)).data == data);
    connection.establish();
  });
}

TEST_CASE("failures are explained") {
  under({"",
         "",
         {"203.0.113.9:7, only this machine's addresses", "nothing listens on 127.0.0.1:7",
          "is held by an id of cm_test", "57 bytes of private data do not fit"}},
        [] {
          const Channel channel;
          const Id id(channel);
          REQUIRE(rdma_resolve_addr(id.get(), nullptr, Address("203.0.113.9", 7).get(), 100) == 0);
          CHECK(channel.expect(RDMA_CM_EVENT_ADDR_ERROR).status == -EHOSTUNREACH);

          const Client client(Address::of_device(7));
          CHECK(Id(channel).bind(client.id.local()) == EADDRINUSE);
          CHECK_THROWS(client.request(parameters(std::string(57, 'x'))));
          client.request();
          client.channel.expect(RDMA_CM_EVENT_REJECTED);
        });
}

TEST_CASE("a port that is down resolves nothing, until it is up") {
  const auto resolve = [](int timeout) {
    const Channel channel;
    const Id id(channel);
    must(rdma_resolve_addr(id.get(), nullptr, Address::of_device(7).get(), timeout), "resolve");
    return channel.next().status;
  };
  under({R"({"on": "time", "at": "0s", "do": "port_down"})", "", {"a port is down"}},
        [&] { CHECK(resolve(20) == -ETIMEDOUT); });
  under({R"({"on": "time", "at": "0s", "do": "port_down", "for": "100ms"})"},
        [&] { CHECK(resolve(20000) == 0); });
}

TEST_CASE("a partition stops a request, and one that heals only delays it") {
  const std::string cut =
      R"({"on": "cm", "match": {"message": "req"}, "nth": 1, "do": "partition")";
  under({cut + "}", R"("time_scale": 0.002)", {"a partition or a silent host"}}, [] {
    Connection connection;
    connection.client.request();
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_UNREACHABLE).status == -ETIMEDOUT);
  });
  under({cut + R"(, "for": "100ms"})", R"("time_scale": 0.02)"}, [] {
    Connection connection;
    CHECK(connection.establish().status == 0);
  });
}

TEST_CASE("a request outwaits a stopped server") {
  under({"", R"("time_scale": 0.002)"}, [] {
    const Child child(serve_one);
    const Client client(Address::of_device(child.hear()));
    child.stop();
    client.request();
    CHECK_FALSE(client.channel.has_event(std::chrono::milliseconds(400)));
    child.resume();
    CHECK(client.channel.next().type == RDMA_CM_EVENT_ESTABLISHED);
  });
}

TEST_CASE("a host that dies says nothing, and the next send finds out") {
  under({on_query(R"("do": "partition")"), R"("time_scale": 0.02)"}, [] {
    Child child(serve_one);
    const Client client(Address::of_device(child.hear()));
    client.request();
    client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    child.hear();
    client.id.query_qp();
    child.kill();
    CHECK_FALSE(client.channel.has_event(std::chrono::milliseconds(400)));
    client.id.post_send("anyone?");
    CHECK(client.id.sent() == IBV_WC_RETRY_EXC_ERR);
  });
  under({R"({"on": "call", "match": {"verb": "ibv_alloc_mw"}, "do": "host_down"})"}, [] {
    Child child([](const Child::Tell& tell) {
      const Server server;
      tell(server.address().port());
      const Id accepted = server.accept();
      server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
      ibv_alloc_mw(accepted->pd, IBV_MW_TYPE_1);
      tell(1);
      _exit(0);
    });
    const Client client(Address::of_device(child.hear()));
    client.request();
    client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    child.hear();
    CHECK_FALSE(client.channel.has_event(std::chrono::milliseconds(400)));
  });
}

TEST_CASE("a device's removal reaches every id on it, listeners too") {
  const auto remove = [](bool is_fatal) {
    Connection connection;
    connection.establish();
    const Server wildcard(Address("0.0.0.0"));
    const Server elsewhere(Address("198.51.100.2"));
    connection.client.id.query_qp();

    connection.client.channel.expect(RDMA_CM_EVENT_DEVICE_REMOVAL);
    CHECK(connection.server.channel.expect(RDMA_CM_EVENT_DEVICE_REMOVAL).id ==
          connection.server.id.get());
    CHECK(connection.server.channel.expect(RDMA_CM_EVENT_DEVICE_REMOVAL).id ==
          connection.accepted.get());
    CHECK_FALSE(wildcard.channel.has_event());
    CHECK_FALSE(elsewhere.channel.has_event());
    CHECK(error_of(rdma_listen(connection.server.id.get(), 1)) == ENXIO);
    CHECK((Id(wildcard.channel).bind(Address("198.51.100.1")) != 0) == is_fatal);
    if (!is_fatal) return;
    ibv_async_event event{};
    do {
      REQUIRE(ibv_get_async_event(connection.accepted->verbs, &event) == 0);
      ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_DEVICE_FATAL);
  };
  under({on_query(R"("do": "device_fatal")"), two_devices("default")}, [&] { remove(true); });
  under({on_query(R"("do": "cm_event", "event": "DEVICE_REMOVAL")"), two_devices("default")},
        [&] { remove(false); });
}

TEST_CASE("a removal that a step sets off is there when the step returns") {
  under(
      {R"({"on": "cm", "match": {"message": "req"}, "do": "cm_event", "event": "DEVICE_REMOVAL"})"},
      [] {
        const Server server;
        const Client client(server.address());
        client.request();
        REQUIRE(client.channel.has_event());
        CHECK(client.channel.next().type == RDMA_CM_EVENT_DEVICE_REMOVAL);
      });
}

TEST_CASE("an address change is reported, and the connection stands") {
  under({on_query(R"("do": "cm_event", "event": "ADDR_CHANGE")")}, [] {
    Connection connection;
    connection.establish();
    connection.accepted.query_qp();
    connection.client.channel.expect(RDMA_CM_EVENT_ADDR_CHANGE);
    connection.server.channel.expect(RDMA_CM_EVENT_ADDR_CHANGE);
    connection.server.channel.expect(RDMA_CM_EVENT_ADDR_CHANGE);
    connection.accepted.post_receive();
    connection.client.id.post_send("still");
    CHECK(connection.accepted.received() == "still");
  });
}

}  // namespace
}  // namespace sv::test
