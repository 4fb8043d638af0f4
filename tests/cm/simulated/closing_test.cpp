// Tearing down under the thread that reads the channel, as programs do that never wait for it.
#include <doctest/doctest.h>
#include <poll.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "fixture/connection.h"
#include "fixture/traced.h"

namespace sv::test {
namespace {

struct Reader {
  rdma_event_channel* channel = rdma_create_event_channel();
  std::atomic<bool> has_event = false;
  std::atomic<bool> is_ending = false;
  pthread_t thread{};
};

// Takes one event, and asks for the next only once the teardown is about to begin.
void* read_on(void* argument) {
  Reader& reader = *static_cast<Reader*>(argument);
  rdma_event_channel channel = *reader.channel;
  rdma_cm_event* event = nullptr;
  must(rdma_get_cm_event(&channel, &event), "rdma_get_cm_event");
  rdma_ack_cm_event(event);
  reader.has_event = true;
  while (!reader.is_ending) continue;
  const auto later = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (std::chrono::steady_clock::now() < later) continue;
  if (rdma_get_cm_event(&channel, &event) == 0) rdma_ack_cm_event(event);
  return nullptr;
}

// Returns once the reader has the id's first event.
rdma_cm_id* start(Reader& reader) {
  rdma_cm_id* id = nullptr;
  must(rdma_create_id(reader.channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  must(rdma_resolve_addr(id, nullptr, Address::of_device(7).get(), 2000), "rdma_resolve_addr");
  REQUIRE(pthread_create(&reader.thread, nullptr, read_on, &reader) == 0);
  while (!reader.has_event) std::this_thread::yield();
  return id;
}

// Ends the reader, too.
bool was_waiting(const Reader& reader) {
  pthread_cancel(reader.thread);
  void* outcome = nullptr;
  pthread_join(reader.thread, &outcome);
  return outcome == PTHREAD_CANCELED;
}

TEST_CASE("a close lets the thread that took the last event get back to its wait") {
  under({"", "", {"the allowance slow_reader"}, true}, [] {
    Reader reader;
    rdma_destroy_id(start(reader));
    reader.is_ending = true;
    rdma_destroy_event_channel(reader.channel);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    CHECK(was_waiting(reader));
  });
}

TEST_CASE("under strict, an id's unread event goes with it at once") {
  under({"", R"("profile": "strict")"}, [] {
    Reader reader;
    rdma_cm_id* const id = start(reader);
    must(rdma_resolve_route(id, 2000), "rdma_resolve_route");
    pollfd watched{reader.channel->fd, POLLIN, 0};
    REQUIRE(poll(&watched, 1, 30'000) == 1);
    rdma_destroy_id(id);
    CHECK(poll(&watched, 1, 0) == 0);
    reader.is_ending = true;
    CHECK(was_waiting(reader));
    rdma_destroy_event_channel(reader.channel);
  });
}

TEST_CASE("an id's destruction lets that thread take the event that it is coming for") {
  under({}, [] {
    Reader reader;
    rdma_cm_id* const id = start(reader);
    must(rdma_resolve_route(id, 2000), "rdma_resolve_route");
    pollfd watched{reader.channel->fd, POLLIN, 0};
    REQUIRE(poll(&watched, 1, 30'000) == 1);
    reader.is_ending = true;
    rdma_destroy_id(id);
    timespec give_up{.tv_sec = time(nullptr) + 5};
    const bool has_ended = pthread_timedjoin_np(reader.thread, nullptr, &give_up) == 0;
    CHECK((has_ended || !was_waiting(reader)));
    rdma_destroy_event_channel(reader.channel);
  });
}

}  // namespace
}  // namespace sv::test
