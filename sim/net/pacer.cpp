#include "sim/net/pacer.h"

namespace sv::sim::net {
namespace {

constexpr uint32_t kShortestFrame = 64;
// QPs that share a port take turns of this many bytes.
constexpr uint32_t kTurnBytes = 64 << 10;

Duration time_for(uint64_t bytes, uint64_t rate) {
  return Duration(
      static_cast<int64_t>(static_cast<double>(bytes) * 8e9 / static_cast<double>(rate)));
}

struct Turn {
  Time begin;
  Time end;
};

// It may lie in the past: a thread that wakes late catches up, as the adapter would have gone on.
Turn take_turn(std::atomic<Time>& free_at, uint64_t rate, Time earliest, uint32_t bytes) {
  if (rate == 0) return {earliest, earliest};
  const Duration length = time_for(bytes, rate);
  Time seen = free_at;
  while (!free_at.compare_exchange_weak(seen, std::max(seen, earliest) + length)) {
  }
  return {std::max(seen, earliest), std::max(seen, earliest) + length};
}

}  // namespace

std::optional<Time> Pacer::next_step(const Message& message, Time now) {
  PortRecord& from = fabric_.port(message.from);
  PortRecord& to = fabric_.port(message.to.value_or(message.from));
  const LinkConfig far_link = message.to ? fabric_.device(message.to->device).link : LinkConfig{};
  if (std::exchange(id_, message.id) != message.id) {
    bytes_left_ = std::max(message.bytes, kShortestFrame);
    passed_at_ = std::max(passed_at_, message.posted_at);
  }
  while (bytes_left_ != 0 && passed_at_ <= now) {
    const uint32_t bytes = std::min(bytes_left_, kTurnBytes);
    bytes_left_ -= bytes;
    const Turn out = take_turn(from.egress_free_at, from.rate, passed_at_, bytes);
    passed_at_ = out.end;
    const uint64_t rate = message.to ? to.rate.load() : 0;
    const bool is_lossy = far_link.queue_bytes != 0 && rate != 0;
    if (is_lossy && to.ingress_free_at.load() - std::max(out.begin, now) >
                        time_for(far_link.queue_bytes, rate)) {
      count(fabric_, message.to.value_or(message.from), Counter::port_rcv_errors);
      reset();
      passed_at_ = std::max(passed_at_, now);
      return std::nullopt;
    }
    const Turn in = take_turn(to.ingress_free_at, rate, out.begin, bytes);
    // On a lossy link nothing holds back a sender that awaits no answer.
    if (message.is_reliable || !is_lossy) passed_at_ = std::max(passed_at_, in.end);
  }
  if (bytes_left_ != 0) return passed_at_;
  const Duration delay = fabric_.device(message.from.device).link.delay + far_link.delay;
  return passed_at_ + (message.is_fetched ? 2 : 1) * delay;
}

}  // namespace sv::sim::net
