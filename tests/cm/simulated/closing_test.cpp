// Closing a channel under the thread that reads it, as programs that never join that thread do.
#include <doctest/doctest.h>
#include <unistd.h>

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
  std::atomic<bool> is_closing = false;
};

// Takes one event, and asks for the next only once the close is about to begin.
void* read_on(void* argument) {
  Reader& reader = *static_cast<Reader*>(argument);
  rdma_event_channel channel = *reader.channel;
  rdma_cm_event* event = nullptr;
  must(rdma_get_cm_event(&channel, &event), "rdma_get_cm_event");
  rdma_ack_cm_event(event);
  reader.has_event = true;
  while (!reader.is_closing) continue;
  const auto later = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (std::chrono::steady_clock::now() < later) continue;
  rdma_get_cm_event(&channel, &event);
  return nullptr;
}

TEST_CASE("a close lets the thread that took the last event get back to its wait") {
  under({}, [] {
    Reader reader;
    rdma_cm_id* id = nullptr;
    must(rdma_create_id(reader.channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
    must(rdma_resolve_addr(id, nullptr, Address::of_device(7).get(), 2000), "rdma_resolve_addr");
    pthread_t thread{};
    REQUIRE(pthread_create(&thread, nullptr, read_on, &reader) == 0);
    while (!reader.has_event) std::this_thread::yield();
    rdma_destroy_id(id);
    reader.is_closing = true;
    rdma_destroy_event_channel(reader.channel);

    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    pthread_cancel(thread);
    void* outcome = nullptr;
    pthread_join(thread, &outcome);
    CHECK(outcome == PTHREAD_CANCELED);
  });
}

}  // namespace
}  // namespace sv::test
