#include "sim/wire/response_queue.h"

#include "sim/fabric/contexts.h"

namespace sv::sim::wire {
namespace {

using Ring = SlotRing<ResponseFrame>;

constexpr uint32_t kFrames = 512;
constexpr Duration kWriterPatience = std::chrono::milliseconds(20);

Shared<RingHeader> make_ring(Arena& arena) {
  Shared<RingHeader> memory(arena, Ring::bytes_for(kFrames));
  Ring::format(*memory, kFrames);
  return memory;
}

}  // namespace

bool post_response(const PeerAccess& access, QpContext& qp, std::span<const std::byte> bytes,
                   bool met_congestion) {
  const Ref<RingHeader> place = access.fabric().process(access.target()).responses;
  if (!place || bytes.size() > sizeof(ResponseFrame::bytes) || access.is_revoked()) return false;
  const Ring ring(access.fabric(), place);
  const std::optional<uint32_t> position = ring.claim(access.accessor().id());
  if (!position) return false;
  ResponseFrame& frame = ring[*position];
  frame.length = static_cast<uint16_t>(bytes.size());
  frame.met_congestion = met_congestion;
  std::ranges::copy(bytes, frame.bytes.begin());
  qp.requester.responses_end.store(*position + 1, std::memory_order_relaxed);
  return ring.publish(*position, access.accessor().id());
}

bool has_unread_response(const ProcessRecord& owner, const QpContext& qp) {
  const uint32_t end = qp.requester.responses_end;
  return end != 0 && end - owner.responses_read - 1 < kFrames;
}

ResponseQueue::ResponseQueue(Process& process)
    : process_(process),
      memory_(make_ring(process.arena())),
      ring_(process.fabric(), memory_.ref()) {
  process.record().responses = memory_.ref();
}

ResponseQueue::~ResponseQueue() {
  process_.record().responses = Ref<RingHeader>();
  process_.synchronize();
}

void ResponseQueue::expect(hw::Qpn qpn, std::weak_ptr<ResponseTaker> taker) {
  const std::lock_guard lock(takers_mutex_);
  takers_[qpn.value()] = std::move(taker);
}

std::shared_ptr<ResponseTaker> ResponseQueue::taker_of(hw::Qpn qpn) {
  const std::lock_guard lock(takers_mutex_);
  const auto entry = takers_.find(qpn.value());
  return entry != takers_.end() ? entry->second.lock() : nullptr;
}

// For a frame that is not ready. Its writer wakes us when it is, unless it is stopped or dead.
bool ResponseQueue::passes_over(uint32_t position) {
  if (ring_.front(position) == Ring::Front::being_written) {
    blocked_since_ = std::min(blocked_since_, os::monotonic_time());
    if (os::monotonic_time() - blocked_since_ < kWriterPatience) return false;
  }
  ring_.abandon(position);
  return true;
}

void ResponseQueue::hand_over() {
  std::atomic<uint32_t>& read = process_.record().responses_read;
  if (ring_.front(read) == Ring::Front::empty) return;
  const std::lock_guard lock(reading_);
  const uint32_t first = read;
  uint32_t head = first;
  for (; head - first < kFrames && ring_.front(head) != Ring::Front::empty; ++head) {
    if (ring_.front(head) != Ring::Front::ready && !passes_over(head)) break;
    blocked_since_ = kNever;
    if (ring_.front(head) != Ring::Front::ready) continue;
    const ResponseFrame& frame = ring_[head];
    iovec payload{};
    auto response = ib::decode(
        std::span(frame.bytes).first(std::min<size_t>(frame.length, frame.bytes.size())), payload);
    auto taker = response ? taker_of(response->bth.destination) : nullptr;
    if (!response || !taker) continue;
    response->bth.congested = response->bth.congested || frame.met_congestion;
    taker->take(*response);
    if (served_.empty() || served_.back() != taker) served_.push_back(std::move(taker));
  }
  ring_.give_room(head - first);
  for (const auto& taker : served_) taker->act();
  served_.clear();
  read = head;
}

}  // namespace sv::sim::wire
