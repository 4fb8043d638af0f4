#include <doctest/doctest.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <list>
#include <map>
#include <random>
#include <thread>

#include "fixture/connection.h"
#include "fixture/traced.h"

namespace sv::test {
namespace {

struct Holdings {
  long descriptors;
  long heap_bytes;
  long fabric_bytes;
  long fabric_files;
};

Holdings holdings() {
  const auto entries = [](const std::filesystem::path& folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  const char* const named = std::getenv("SHADOWVERBS_FABRIC_DIR");
  REQUIRE(named != nullptr);
  const std::filesystem::path folder = named;
  struct stat status {};
  must(stat((folder / "fabric").c_str(), &status), "stat");
  return {entries("/proc/self/fd"), static_cast<long>(mallinfo2().uordblks), status.st_blocks * 512,
          entries(folder)};
}

// Accepts all comers, with a QP number that it makes up, and lets each go when its peer does.
void serve_all(const Server& server) {
  std::map<rdma_cm_id*, Id> ids;
  while (true) {
    const Event event = server.channel.next();
    rdma_conn_param given = parameters();
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      ids.emplace(event.id, event.id);
      if (rdma_accept(event.id, &given) != 0) ids.erase(event.id);
    } else if (event.type != RDMA_CM_EVENT_ESTABLISHED) {
      ids.erase(event.id);
    }
  }
}

// False if the server went away, or was not there.
bool visit(const Channel& channel, const Address& server) {
  const Id id(channel);
  id.resolve(channel, server);
  rdma_conn_param given = parameters();
  must(rdma_connect(id.get(), &given), "rdma_connect");
  if (channel.next().type != RDMA_CM_EVENT_CONNECT_RESPONSE || rdma_establish(id.get()) != 0) {
    return false;
  }
  must(rdma_disconnect(id.get()), "rdma_disconnect");
  return channel.next().type == RDMA_CM_EVENT_DISCONNECTED;
}

TEST_CASE("10,000 connections leak no descriptor, memory or port" * doctest::test_suite("slow")) {
  under({}, [] {
    // Each cycle takes the same two ports, so one that was kept would be refused.
    const auto cycle = [](int count) {
      for (; count > 0; --count) {
        const Server server(Address::of_device(20000));
        const Channel channel;
        const Id client(channel);
        must(client.bind(Address::of_device(count % 2 == 0 ? 20001 : 0)), "rdma_bind_addr");
        client.resolve(channel, server.address());
        client.create_qp();
        must(rdma_connect(client.get(), nullptr), "rdma_connect");
        const Id accepted = server.accept();
        channel.expect(RDMA_CM_EVENT_ESTABLISHED);
        server.channel.expect(RDMA_CM_EVENT_ESTABLISHED);
        client.post_send("cycle");
        REQUIRE(accepted.received() == "cycle");
        must(rdma_disconnect(client.get()), "rdma_disconnect");
        server.channel.expect(RDMA_CM_EVENT_DISCONNECTED);
        must(rdma_disconnect(accepted.get()), "rdma_disconnect");
        channel.expect(RDMA_CM_EVENT_DISCONNECTED);
      }
    };
    cycle(1000);
    const Holdings before = holdings();
    cycle(10000);
    const Holdings after = holdings();
    CHECK(after.descriptors == before.descriptors);
    CHECK(after.fabric_files == before.fabric_files);
    CHECK(after.fabric_bytes == before.fabric_bytes);
    CHECK(after.heap_bytes - before.heap_bytes < 10000);  // under a byte a cycle
  });
}

TEST_CASE("ephemeral ports run out, and come back") {
  under({"", "", {"ephemeral ports are in use"}}, [] {
    const Channel channel;
    std::vector<Id> ids;
    while (ids.emplace_back(channel).bind(Address("0.0.0.0")) == 0) continue;
    CHECK(ids.size() - 1 == 28232);
    const uint16_t freed = ids[1000].local().port();
    ids[1000].destroy();
    REQUIRE(ids.back().bind(Address("0.0.0.0")) == 0);
    CHECK(ids.back().local().port() == freed);
  });
}

TEST_CASE("a burst of requests gets through to a server that was stopped") {
  under({}, [] {
    const Child child([](const Child::Tell& tell) {
      const Server server;
      tell(server.address().port());
      serve_all(server);
    });
    const Address server = Address::of_device(child.hear());
    const Channel channel;
    std::vector<Id> ids;
    for (int count = 0; count < 1000; ++count) ids.emplace_back(channel).resolve(channel, server);
    child.stop();
    rdma_conn_param given = parameters();
    for (const Id& id : ids) must(rdma_connect(id.get(), &given), "rdma_connect");
    child.resume();
    for (size_t count = 0; count < ids.size(); ++count) {
      REQUIRE(channel.next().type == RDMA_CM_EVENT_CONNECT_RESPONSE);
    }
  });
}

TEST_CASE("of processes that race for a port, one wins") {
  under({}, [] {
    constexpr uint16_t kFirst = 20000;
    constexpr uint32_t kPorts = 2000;
    std::list<Child> rivals;
    for (int count = 0; count < 4; ++count) {
      rivals.emplace_back([](const Child::Tell& tell) {
        const Channel channel;
        std::vector<Id> ids;
        uint32_t won = 0;
        for (uint16_t port = kFirst; port < kFirst + kPorts; ++port) {
          won += ids.emplace_back(channel).bind(Address("0.0.0.0", port)) == 0 ? 1 : 0;
        }
        tell(won);
        pause();
      });
    }
    uint32_t won = 0;
    for (const Child& rival : rivals) won += rival.hear();
    CHECK(won == kPorts);
  });
}

TEST_CASE("peers that are stopped and killed at random wedge nobody" *
          doctest::test_suite("slow")) {
  under({}, [] {
    constexpr uint16_t kSteadyPort = 20000;
    constexpr uint16_t kVictimPort = 20001;
    const Child steady([](const Child::Tell& tell) {
      const Server server(Address::of_device(kSteadyPort));
      tell(1);
      serve_all(server);
    });
    // Never stops visiting the victims' port, unless a connection gets no answer.
    const Child caller([](const Child::Tell& tell) {
      const Channel channel;
      tell(1);
      while (true) {
        if (!visit(channel, Address::of_device(kVictimPort))) usleep(200);
      }
    });
    steady.hear();
    caller.hear();

    std::mt19937 random(1);
    const Channel channel;
    for (int round = 0; round < 1000; ++round) {
      Child victim([](const Child::Tell& tell) {
        const Server server(Address::of_device(kVictimPort));
        std::thread([&] { serve_all(server); }).detach();
        const Channel own;
        tell(1);
        while (true) visit(own, Address::of_device(kSteadyPort));
      });
      victim.hear();
      usleep(random() % 3000);
      if (round % 4 == 0) {
        victim.stop();
        REQUIRE(visit(channel, Address::of_device(kSteadyPort)));
      }
      victim.kill();
      REQUIRE(visit(channel, Address::of_device(kSteadyPort)));
    }
    const Server last(Address::of_device(kVictimPort));
    CHECK(last.channel.has_event(std::chrono::seconds(30)));
  });
}

}  // namespace
}  // namespace sv::test
