#include "sim/net/switch_buffer.h"

#include "sim/os/error.h"

namespace sv::sim::net {
namespace {

constexpr uint32_t kReservedFrames = 8;
// So that a receiver that is stopped does not take the whole buffer. By channel.
constexpr std::array<uint32_t, 2> kMostForOneReceiver{1024, 128};

// A slot's word. All zeros when it is free; a frame that is being written has no receiver.
struct Tag {
  ProcessId receiver;
  ProcessId custodian;
  Channel channel{};

  uint64_t pack() const {
    return uint64_t{receiver.value()} << 32 | custodian.value() << 1 |
           static_cast<uint8_t>(channel);
  }
  static Tag unpack(uint64_t word) {
    return {ProcessId(word >> 32), ProcessId(static_cast<uint32_t>(word) >> 1),
            static_cast<Channel>(word & 1)};
  }
};

bool is_there(const Fabric& fabric, ProcessId id) { return id && fabric.is_alive(id); }

uint32_t slots_used(const Fabric& fabric) {
  return std::min(fabric.header().switch_slots.used.load(), kSwitchFrames);
}

// A slot is free if nobody who lives is to take its frame or answers for it.
bool try_claim(Fabric& fabric, uint32_t slot, ProcessId writer) {
  std::atomic<uint64_t>& place = fabric.header().switch_slots.tags[slot];
  uint64_t word = place;
  const Tag tag = Tag::unpack(word);
  return !is_there(fabric, tag.receiver) && !is_there(fabric, tag.custodian) &&
         place.compare_exchange_strong(word, Tag{.custodian = writer}.pack());
}

void give_memory(Fabric& fabric, uint32_t slot) {
  std::atomic<bool>& has_memory = fabric.header().switch_slots.has_memory[slot];
  if (has_memory) return;
  fabric.commit(&fabric.layout().frames[slot], sizeof(SwitchFrame));
  has_memory = true;
}

std::optional<uint32_t> claim_slot(Fabric& fabric, ProcessId writer, const Tag& wanted) {
  SwitchSlots& slots = fabric.header().switch_slots;
  uint32_t waiting = 0;
  for (uint32_t slot = 0; slot < kSwitchFrames; ++slot) {
    if (uint32_t end = slot; slots.used == end) slots.used.compare_exchange_strong(end, slot + 1);
    if (try_claim(fabric, slot, writer)) {
      try {
        give_memory(fabric, slot);
        return slot;
      } catch (const Error&) {
        slots.tags[slot] = 0;
        break;
      }
    }
    const Tag tag = Tag::unpack(slots.tags[slot]);
    if (tag.receiver == wanted.receiver && tag.channel == wanted.channel &&
        ++waiting == kMostForOneReceiver[static_cast<size_t>(wanted.channel)]) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace

void reserve_frames(Fabric& fabric) {
  for (uint32_t slot = 0; slot < kReservedFrames; ++slot) give_memory(fabric, slot);
}

void trim_frames(Process& process) {
  Fabric& fabric = process.fabric();
  SwitchSlots& slots = fabric.header().switch_slots;
  for (uint32_t slot = kReservedFrames, used = slots_used(fabric); slot < used; ++slot) {
    if (!slots.has_memory[slot] || !try_claim(fabric, slot, process.id())) continue;
    slots.has_memory[slot] = false;
    fabric.discard(&fabric.layout().frames[slot], sizeof(SwitchFrame));
    slots.tags[slot] = 0;
  }
}

std::optional<uint32_t> post_frame(Process& sender, Channel channel, ProcessId receiver, Time due,
                                   std::span<const std::byte> bytes, bool keeps_custody) {
  Fabric& fabric = sender.fabric();
  const Tag tag{receiver, keeps_custody ? sender.id() : ProcessId{}, channel};
  const auto slot =
      bytes.size() <= SwitchFrame::kBytes ? claim_slot(fabric, sender.id(), tag) : std::nullopt;
  if (!slot) return std::nullopt;
  SwitchFrame& frame = fabric.layout().frames[*slot];
  frame.ticket = fabric.header().switch_slots.tickets++;
  frame.due = due;
  frame.length = static_cast<uint32_t>(bytes.size());
  std::ranges::copy(bytes, frame.bytes.begin());
  fabric.header().switch_slots.tags[*slot] = tag.pack();
  fabric.wake(receiver);
  return slot;
}

void withdraw_frame(Process& sender, uint32_t slot) {
  sender.fabric().header().switch_slots.tags[slot] = 0;
}

void release_frame(Process& sender, uint32_t slot) {
  auto& word = sender.fabric().header().switch_slots.tags[slot];
  Tag tag = Tag::unpack(word);
  tag.custodian = {};
  word = tag.pack();
  sender.fabric().wake(tag.receiver);
}

Time first_uncollected(const Fabric& fabric, ProcessId receiver, Channel channel) {
  const uint64_t wanted = Tag{.receiver = receiver, .channel = channel}.pack();
  Time first = kNever;
  for (uint32_t slot = 0, used = slots_used(fabric); slot < used; ++slot) {
    if (fabric.header().switch_slots.tags[slot] != wanted) continue;
    first = std::min<Time>(first, fabric.layout().frames[slot].due);
  }
  return first;
}

Collection collect_frames(Process& receiver, Channel channel) {
  Fabric& fabric = receiver.fabric();
  SwitchSlots& slots = fabric.header().switch_slots;
  // A frame posted during the walk could be found without the one before it, so it is left for the
  // next walk, which its sender wakes us for.
  const uint64_t end = slots.tickets;
  Collection found;
  std::map<uint64_t, ArrivedFrame> by_ticket;
  for (uint32_t slot = 0, used = slots_used(fabric); slot < used; ++slot) {
    const uint64_t word = slots.tags[slot];
    const Tag tag = Tag::unpack(word);
    if (tag.receiver != receiver.id() || tag.channel != channel) continue;
    const SwitchFrame& frame = fabric.layout().frames[slot];
    if (is_there(fabric, tag.custodian)) {
      if (const Time due = frame.due; due > fabric.now())
        found.next_in_custody = std::min(found.next_in_custody, due);
    } else if (slots.tags[slot] == word && frame.ticket < end) {
      const auto bytes = std::span(frame.bytes).first(std::min(frame.length, SwitchFrame::kBytes));
      by_ticket[frame.ticket] = {frame.due, {bytes.begin(), bytes.end()}};
      slots.tags[slot] = 0;
    }
  }
  for (auto& [ticket, frame] : by_ticket) found.frames.push_back(std::move(frame));
  // Senders may be waiting for room.
  if (found.frames.size() > kMostForOneReceiver[1] / 2) fabric.wake_all();
  return found;
}

}  // namespace sv::sim::net
