#include "sim/cm/mailbox.h"

#include "sim/process/peer_access.h"

namespace sv::sim::cm {
namespace {

using Ring = SlotRing<Message>;

Shared<RingHeader> make_ring(Process& process, uint32_t capacity) {
  Shared<RingHeader> memory(process.arena(), Ring::bytes_for(capacity));
  Ring::format(*memory, capacity);
  return memory;
}

std::optional<Ring> ring_of(const PeerAccess& access) {
  const Ref<std::byte> place = access.fabric().process(access.target()).cm_mailbox;
  if (!access || !place) return std::nullopt;
  return Ring(access.fabric(), Ref<RingHeader>(place.offset()));
}

}  // namespace

Mailbox::Mailbox(Process& process)
    : process_(process),
      memory_(make_ring(process, kCapacity)),
      ring_(process.fabric(), memory_.ref()) {
  process.record().cm_mailbox = Ref<std::byte>(memory_.ref().offset());
}

void Mailbox::post(const Message& message) {
  const ProcessId receiver = message.to.process;
  if (receiver == process_.id()) {
    from_self_.push_back(message);
  } else if (unsent_.contains(receiver.value()) || !try_post(message)) {
    unsent_[receiver.value()].push_back(message);
  }
}

void Mailbox::flush() {
  for (auto entry = unsent_.begin(); entry != unsent_.end();) {
    auto& queue = entry->second;
    while (!queue.empty() && try_post(queue.front())) queue.pop_front();
    entry = queue.empty() ? unsent_.erase(entry) : std::next(entry);
  }
}

bool Mailbox::try_post(const Message& message) {
  const PeerAccess access(process_, message.to.process);
  const auto ring = ring_of(access);
  if (!ring) return access || !access.target_is_alive();
  const auto position = ring->claim(process_.id());
  if (!position) return false;
  (*ring)[*position] = message;
  if (!ring->publish(*position, process_.id())) return false;
  process_.fabric().wake(message.to.process);
  return true;
}

std::vector<Message> Mailbox::collect() {
  std::vector<Message> messages = std::exchange(from_self_, {});
  uint32_t taken = 0;
  for (; taken < kCapacity; ++taken) {
    if (ring_.front(head_) == Ring::Front::being_written && has_waited_for_writer()) {
      ring_.abandon(head_);
    }
    const Ring::Front front = ring_.front(head_);
    if (front == Ring::Front::empty || front == Ring::Front::being_written) break;
    if (front == Ring::Front::ready) {
      messages.push_back(ring_[head_]);
    } else {
      ring_.abandon(head_);
    }
    waiting_since_.reset();
    ++head_;
    ring_.give_room(1);
  }
  // Senders may be waiting for room, and more may be waiting here.
  if (taken > kCapacity / 2) process_.fabric().wake_all();
  return messages;
}

bool Mailbox::has_waited_for_writer() {
  if (!process_.fabric().is_alive(ring_.writer(head_))) return true;
  const Time now = os::monotonic_time();
  if (!waiting_since_) waiting_since_ = now;
  return now - *waiting_since_ > Process::kTick / 2;
}

bool Mailbox::is_unread(ProcessId receiver) {
  if (!receiver || receiver == process_.id()) return false;
  const PeerAccess access(process_, receiver);
  const auto ring = ring_of(access);
  // The reader moves the limit on with its head.
  return ring && ring->front(ring->limit() - kCapacity) != Ring::Front::empty;
}

}  // namespace sv::sim::cm
