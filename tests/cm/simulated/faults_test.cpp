// What each action does to each step of a connection.
#include <doctest/doctest.h>

#include <algorithm>

#include "fixture/connection.h"
#include "fixture/traced.h"

namespace sv::test {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// A response timeout of 8 ms.
constexpr const char* kQuick = R"("time_scale": 0.002)";

std::string rule(const std::string& message, const std::string& rest,
                 const std::string& direction = "out") {
  return R"({"on": "cm", "match": {"message": ")" + message + R"(", "direction": ")" + direction +
         R"("}, )" + rest + "}";
}

// Each event comes once, and in its turn.
void live_and_part() {
  Connection connection;
  connection.establish();
  connection.accepted.post_receive();
  connection.client.id.post_send("through");
  CHECK(connection.accepted.received() == "through");
  REQUIRE(rdma_disconnect(connection.client.id.get()) == 0);
  connection.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  REQUIRE(rdma_disconnect(connection.accepted.get()) == 0);
  connection.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  connection.client.channel.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  connection.server.channel.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  CHECK_FALSE(connection.client.channel.has_event());
  CHECK_FALSE(connection.server.channel.has_event());
}

void look_up() {
  const Server server(Address::of_device(), RDMA_PS_UDP);
  const Client client(server.address(), RDMA_PS_UDP);
  client.request();
  std::vector<Id> answered;
  while (!client.channel.has_event(milliseconds(1))) {
    if (server.channel.has_event()) answered.push_back(server.accept());
  }
  CHECK(client.channel.next().type == RDMA_CM_EVENT_ESTABLISHED);
}

TEST_CASE("one lost, repeated or late message changes nothing but the time") {
  const std::string settings = R"("time_scale": 0.02)";
  for (const std::string action :
       {R"("do": "drop")", R"("do": "duplicate")", R"("do": "delay", "for": "20ms")"}) {
    for (const std::string message : {"addr", "route", "req", "rep", "rtu", "dreq", "drep"}) {
      const bool is_resolving = message == "addr" || message == "route";
      if (is_resolving && action.find("duplicate") != std::string::npos) continue;  // no such rule
      under({rule(message, R"("nth": 1, )" + action), settings}, live_and_part);
    }
    for (const std::string message : {"sidr_req", "sidr_rep"}) {
      under({rule(message, R"("nth": 1, )" + action), settings}, look_up);
    }
    under({rule("rep", R"("nth": 1, )" + action, "in"), settings}, live_and_part);
  }
}

TEST_CASE("a delay is kept, and what follows waits behind it") {
  under({rule("rtu", R"("do": "delay", "for": "200ms")")}, [] {
    Connection connection;
    connection.accept();
    const auto start = Clock::now();
    connection.client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    REQUIRE(rdma_disconnect(connection.client.id.get()) == 0);
    connection.server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
    CHECK(Clock::now() - start >= milliseconds(200));
    connection.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  });
}

TEST_CASE("a message that never arrives times out") {
  under({rule("req", R"("do": "drop")"), kQuick, {"a REQ was sent 16 times", "a rule dropped it"}},
        [] {
          Connection connection;
          connection.client.request();
          CHECK(connection.client.channel.expect(RDMA_CM_EVENT_UNREACHABLE).status == -ETIMEDOUT);
          CHECK_FALSE(connection.server.channel.has_event());
        });
  under({rule("rep", R"("do": "drop")"), R"("time_scale": 0.005)"}, [] {
    Connection connection;
    connection.accept();
    CHECK(connection.server.channel.expect(RDMA_CM_EVENT_UNREACHABLE).status == -ETIMEDOUT);
  });
  under({rule("dreq", R"("do": "drop")"), kQuick}, [] {
    Connection connection;
    connection.establish();
    REQUIRE(rdma_disconnect(connection.client.id.get()) == 0);
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED).status == -ETIMEDOUT);
    CHECK_FALSE(connection.server.channel.has_event());
  });
}

TEST_CASE("a lost rejection brings the request again") {
  under({rule("rej", R"("nth": 1, "do": "drop")"), R"("time_scale": 0.02)"}, [] {
    const Server server;
    const Client client(server.address());
    client.request();
    for (int time = 0; time < 2; ++time) {
      const Id refused(server.channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
      REQUIRE(rdma_reject(refused.get(), nullptr, 0) == 0);
    }
    CHECK(client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
  });
}

TEST_CASE("a rule rejects with its reason") {
  for (const std::string direction : {"out", "in"}) {
    under({rule("req", R"("do": "reject", "reason": 10)", direction), "", {"a rule refused"}}, [] {
      Connection connection;
      connection.client.request();
      CHECK(connection.client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 10);
      CHECK_FALSE(connection.server.channel.has_event());
    });
  }
  under({rule("rep", R"("do": "reject")")}, [] {
    Connection connection;
    connection.accept();
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
    CHECK(connection.server.channel.expect(RDMA_CM_EVENT_REJECTED).status == 28);
  });
  under({rule("sidr_req", R"("do": "reject")")}, [] {
    const Server server(Address::of_device(), RDMA_PS_UDP);
    const Client client(server.address(), RDMA_PS_UDP);
    client.request();
    CHECK(client.channel.expect(RDMA_CM_EVENT_UNREACHABLE).status == 2);
  });
}

TEST_CASE("resolving fails, and can be tried again") {
  under({rule("addr", R"("nth": 1, "do": "fail", "event": "ADDR_ERROR")") + "," +
         rule("route", R"("nth": 1, "do": "fail", "event": "ROUTE_ERROR")")},
        [] {
          const Channel channel;
          const Id id(channel);
          for (const auto outcome : {RDMA_CM_EVENT_ADDR_ERROR, RDMA_CM_EVENT_ADDR_RESOLVED}) {
            REQUIRE(rdma_resolve_addr(id.get(), nullptr, Address::of_device(7).get(), 100) == 0);
            CHECK((channel.expect(outcome).status < 0) == (outcome == RDMA_CM_EVENT_ADDR_ERROR));
          }
          for (const auto outcome : {RDMA_CM_EVENT_ROUTE_ERROR, RDMA_CM_EVENT_ROUTE_RESOLVED}) {
            REQUIRE(rdma_resolve_route(id.get(), 100) == 0);
            CHECK((channel.expect(outcome).status < 0) == (outcome == RDMA_CM_EVENT_ROUTE_ERROR));
          }
        });
}

TEST_CASE("a rule fails a connection with its event") {
  under({rule("req", R"("do": "fail", "event": "UNREACHABLE")")}, [] {
    Connection connection;
    connection.client.request();
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_UNREACHABLE).status == -ETIMEDOUT);
  });
  under({rule("rep", R"("do": "fail", "event": "CONNECT_ERROR")")}, [] {
    Connection connection;
    connection.accept();
    CHECK(connection.client.channel.expect(RDMA_CM_EVENT_CONNECT_ERROR).status == -EPROTO);
    CHECK(connection.server.channel.expect(RDMA_CM_EVENT_CONNECT_ERROR).status == -EPROTO);
  });
}

TEST_CASE("a join fails") {
  for (const std::string action :
       {R"("do": "fail", "event": "MULTICAST_ERROR")", R"("do": "drop")"}) {
    under({rule("join", action), kQuick}, [] {
      const Channel channel;
      const Id id(channel, RDMA_PS_UDP);
      const Address group("239.1.1.1");
      REQUIRE(id.bind(Address::of_device()) == 0);
      REQUIRE(rdma_join_multicast(id.get(), group.get(), nullptr) == 0);
      CHECK(channel.expect(RDMA_CM_EVENT_MULTICAST_ERROR).status < 0);
      CHECK(rdma_leave_multicast(id.get(), group.get()) == 0);
    });
  }
}

TEST_CASE("a rule disconnects both ends") {
  for (const std::string& fault :
       {rule("req", R"("do": "disconnect")"), rule("rep", R"("do": "disconnect")"),
        rule("rtu", R"("do": "disconnect")"),
        std::string(R"({"on": "time", "at": "3s", "do": "disconnect"})")}) {
    under({fault, "", {"a rule ended the connection"}}, [] {
      Connection connection;
      connection.establish();
      CHECK(connection.client.channel.next().type == RDMA_CM_EVENT_DISCONNECTED);
      CHECK(connection.server.channel.next().type == RDMA_CM_EVENT_DISCONNECTED);
    });
  }
}

TEST_CASE("call rules count the program's calls, and not librdmacm's own probe") {
  const auto first = [](const std::string& verb, const std::string& error) {
    return R"({"on": "call", "match": {"verb": ")" + verb +
           R"("}, "nth": 1, "do": "errno", "errno": ")" + error + R"("})";
  };
  under({first("rdma_create_event_channel", "EMFILE") + "," + first("rdma_create_id", "ENOMEM") +
             "," + first("rdma_bind_addr", "EADDRINUSE") + "," + first("rdma_connect", "ENOBUFS"),
         "",
         {"rdma_bind_addr failed"}},
        [] {
          CHECK(error_of(rdma_create_event_channel() == nullptr ? -1 : 0) == EMFILE);
          const Channel channel;
          rdma_cm_id* id = nullptr;
          CHECK(error_of(rdma_create_id(channel.get(), &id, nullptr, RDMA_PS_TCP)) == ENOMEM);
          CHECK(Id(channel).bind(Address::of_device()) == EADDRINUSE);
          Connection connection;
          rdma_conn_param given = parameters();
          CHECK(error_of(rdma_connect(connection.client.id.get(), &given)) == ENOBUFS);
          connection.establish();
        });
}

TEST_CASE("the random schedule lets data overtake ESTABLISHED, and flushes DISCONNECTED") {
  under({"", R"("schedule": "random")"}, [] {
    std::array<int, 2> established_first{};
    std::array<int, 2> disconnected_at_once{};
    for (int round = 0; round < 60; ++round) {
      Connection connection;
      connection.accept();
      connection.accepted.post_receive();
      connection.client.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
      connection.client.id.post_send("eager");
      CHECK(connection.accepted.received() == "eager");
      ++established_first[connection.server.channel.has_event()];
      connection.server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);

      connection.accepted.post_receive();
      REQUIRE(rdma_disconnect(connection.client.id.get()) == 0);
      REQUIRE(rdma_disconnect(connection.accepted.get()) == 0);
      CHECK(next_completion(connection.accepted->recv_cq).status == IBV_WC_WR_FLUSH_ERR);
      ++disconnected_at_once[connection.server.channel.has_event()];
      connection.server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
      connection.client.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
    }
    CHECK(std::ranges::min(established_first) > 0);
    CHECK(std::ranges::min(disconnected_at_once) > 0);
  });
}

}  // namespace
}  // namespace sv::test
