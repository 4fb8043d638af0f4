#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "fixture/connection.h"

namespace sv::test {
namespace {

void cause_event(const Channel& channel, const Id& id) {
  must(rdma_resolve_addr(id.get(), nullptr, Address::of_device(7).get(), 2000), "resolve");
  REQUIRE(channel.has_event(std::chrono::seconds(30)));
}

int get_event(const Channel& channel) {
  rdma_cm_event* event = nullptr;
  const int error = error_of(rdma_get_cm_event(channel.get(), &event));
  if (error == 0) rdma_ack_cm_event(event);
  return error;
}

std::atomic<int> signals_taken;

// Sends a thread signals until it has taken a few or has ended.
void pester(std::thread& thread, const std::atomic<int>& result, int flags) {
  struct sigaction action {};
  action.sa_handler = [](int) { ++signals_taken; };
  action.sa_flags = flags;
  sigaction(SIGUSR1, &action, nullptr);
  signals_taken = 0;
  while (result < 0 && (flags == 0 || signals_taken < 20)) {
    pthread_kill(thread.native_handle(), SIGUSR1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST_CASE("a channel is readable just while it has an event") {
  const Channel channel;
  REQUIRE(fcntl(channel.get()->fd, F_SETFL, O_NONBLOCK) == 0);
  CHECK_FALSE(channel.has_event());
  CHECK(get_event(channel) == EAGAIN);

  Id id(channel);
  cause_event(channel, id);
  SUBCASE("until it is read") { CHECK(get_event(channel) == 0); }
  SUBCASE("until its id is destroyed") { id.destroy(); }
  CHECK_FALSE(channel.has_event());
  CHECK(get_event(channel) == EAGAIN);
}

TEST_CASE("a channel holds many events") {
  const Channel channel;
  std::vector<Id> ids;
  for (int count = 0; count < 600; ++count) cause_event(channel, ids.emplace_back(channel));
  for (size_t count = 0; count < ids.size(); ++count) channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  CHECK_FALSE(channel.has_event());
}

TEST_CASE("epoll sees an edge for each event") {
  const Channel channel;
  const int poller = epoll_create1(EPOLL_CLOEXEC);
  epoll_event watched{.events = EPOLLIN | EPOLLET};
  REQUIRE(epoll_ctl(poller, EPOLL_CTL_ADD, channel.get()->fd, &watched) == 0);
  const std::array ids{Id(channel), Id(channel)};
  for (const Id& id : ids) {
    CHECK(epoll_wait(poller, &watched, 1, 0) == 0);
    cause_event(channel, id);
    CHECK(epoll_wait(poller, &watched, 1, 30000) == 1);
  }
  close(poller);
}

TEST_CASE("a signal ends a wait, unless its handler restarts calls") {
  const Channel channel;
  const Id id(channel);
  std::atomic<int> result = -1;
  std::signal(SIGUSR1, SIG_IGN);
  std::thread waiter([&] { result = get_event(channel); });
  int expected = 0;
  SUBCASE("interrupted") {
    pester(waiter, result, 0);
    expected = EINTR;
  }
  SUBCASE("restarted") {
    pester(waiter, result, SA_RESTART);
    CHECK(rdma_resolve_addr(id.get(), nullptr, Address::of_device(7).get(), 2000) == 0);
  }
  waiter.join();
  CHECK(result == expected);
}

TEST_CASE("a waiting thread can be cancelled") {
  Channel channel;
  pthread_t waiter{};
  const auto wait = [](void* on) -> void* {
    get_event(*static_cast<Channel*>(on));
    return nullptr;
  };
  REQUIRE(pthread_create(&waiter, nullptr, wait, &channel) == 0);
  CHECK(channel.stays_quiet());
  pthread_cancel(waiter);
  void* outcome = nullptr;
  pthread_join(waiter, &outcome);
  CHECK(outcome == PTHREAD_CANCELED);
  const Id id(channel);
  cause_event(channel, id);
  CHECK(get_event(channel) == 0);
}

TEST_CASE("an id takes its unread events to another channel") {
  const Channel from;
  const Channel to;
  const Id id(from);
  cause_event(from, id);
  REQUIRE(rdma_migrate_id(id.get(), to.get()) == 0);
  CHECK_FALSE(from.has_event());
  CHECK(to.expect(RDMA_CM_EVENT_ADDR_RESOLVED).id == id.get());

  REQUIRE(rdma_migrate_id(id.get(), nullptr) == 0);
  REQUIRE(rdma_resolve_route(id.get(), 2000) == 0);
  CHECK(id->event->event == RDMA_CM_EVENT_ROUTE_RESOLVED);
}

TEST_CASE("a forked child cannot use its parent's channel, nor harm it") {
  Connection connection;
  connection.establish();
  Child child([&](const Child::Tell& tell) {
    rdma_cm_id* id = nullptr;
    tell(error_of(rdma_create_id(connection.server.channel.get(), &id, nullptr, RDMA_PS_TCP)));
    tell(close(connection.server.channel.get()->fd));
  });
  CHECK(child.hear() == EACCES);
  CHECK(child.hear() == 0);
  child.kill();
  CHECK(connection.client.channel.stays_quiet());
}

}  // namespace
}  // namespace sv::test
