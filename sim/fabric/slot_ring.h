// A ring in shared memory with many writers and one reader, which no writer can wedge.
//
// A writer claims a slot, fills it and publishes it. If it dies or is stopped in between, the
// reader abandons the slot; all then step over it until the writer has let go or is known dead.
#pragma once

#include <atomic>
#include <bit>
#include <optional>

#include "sim/fabric/fabric.h"
#include "sim/os/system.h"

namespace sv::sim {

struct RingHeader {
  uint32_t size;                                    // a power of two
  alignas(kCacheLine) std::atomic<uint32_t> tail;   // a hint: the slots themselves decide
  std::atomic<uint32_t> known_limit;                // the writers' copy, to spare the reader's line
  alignas(kCacheLine) std::atomic<uint32_t> limit;  // positions before this may be claimed
  alignas(kCacheLine) std::byte padding;            // keeps two-line slots on a line pair
};

// A view: make one whenever it is needed.
template <class T>
class SlotRing {
 public:
  enum class Phase : uint8_t { ready, claimed, cancelled, abandoned };
  enum class Front : uint8_t { empty, ready, being_written, skipped };

  static size_t bytes_for(uint32_t capacity) {
    return sizeof(RingHeader) + size_t{std::bit_ceil(capacity)} * sizeof(Slot);
  }

  // The memory must be zero.
  static void format(RingHeader& header, uint32_t capacity) {
    header.size = std::bit_ceil(capacity);
    header.limit = capacity;
  }

  SlotRing(Fabric& fabric, Ref<RingHeader> ring)
      : fabric_(&fabric),
        header_(&fabric.at(ring)),
        size_(header_->size),
        slots_(reinterpret_cast<Slot*>(
            fabric.array_at(ring.offset() + sizeof(RingHeader), size_, sizeof(Slot)))) {}

  T& operator[](uint32_t position) const { return slot(position).value; }

  // Writers.

  std::optional<uint32_t> claim(ProcessId writer) const {
    uint32_t position = header_->tail.load(std::memory_order_relaxed);
    for (uint32_t tries = 0; tries < kMostTries && has_room(position); ++tries) {
      auto& word = slot(position).state;
      const uint64_t mine = State{next_lap(position), Phase::claimed, writer}.pack();
      // Guessing the old state takes the line from the reader once, not twice.
      uint64_t seen = State{lap(position), Phase::ready, {}}.pack();
      bool won = word.compare_exchange_strong(seen, mine);
      const State found = State::unpack(seen);
      if (!won && found.lap == lap(position) && found.phase == Phase::cancelled) {
        won = word.compare_exchange_strong(seen, mine);
      } else if (!won && found.lap == lap(position)) {
        word.compare_exchange_strong(seen,
                                     State{next_lap(position), found.phase, found.writer}.pack());
      } else if (!won) {
        position = found.lap - size_ + (position - lap(position)) + 1;
      }
      if (won) {
        header_->tail.store(position + 1, std::memory_order_relaxed);
        return position;
      }
    }
    return std::nullopt;
  }

  // False if the reader gave up waiting: nothing was delivered.
  bool publish(uint32_t position, ProcessId writer) const {
    uint64_t mine = State{next_lap(position), Phase::claimed, writer}.pack();
    if (slot(position).state.compare_exchange_strong(
            mine, State{next_lap(position), Phase::ready, {}}.pack())) {
      return true;
    }
    cancel(position);
    return false;
  }

  void cancel(uint32_t position) const {
    auto& word = slot(position).state;
    uint64_t seen = word;
    for (uint32_t tries = 0; tries < kMostTries; ++tries) {
      const State cancelled{State::unpack(seen).lap, Phase::cancelled, {}};
      if (word.compare_exchange_strong(seen, cancelled.pack())) return;
    }
  }

  void prefetch(uint32_t position) const {
    const auto* bytes = reinterpret_cast<const std::byte*>(&slot(position));
    for (size_t line = 0; line < sizeof(Slot); line += kCacheLine) {
      os::prefetch_for_write(bytes + line);
    }
  }

  // What became of a position; none once the ring has gone round.
  std::optional<Phase> phase(uint32_t position) const {
    const State state = State::unpack(slot(position).state);
    return state.lap == next_lap(position) ? std::optional(state.phase) : std::nullopt;
  }

  // The reader, who keeps `head`.

  Front front(uint32_t head) const {
    const State state = State::unpack(slot(head).state.load(std::memory_order_acquire));
    if (state.lap != next_lap(head)) return Front::empty;
    if (state.phase == Phase::ready) return Front::ready;
    return state.phase == Phase::claimed ? Front::being_written : Front::skipped;
  }

  // The word that changes when a writer reaches `head`, and the upper half that it then has.
  const std::atomic<uint64_t>& watch(uint32_t head) const { return slot(head).state; }
  uint32_t next_lap(uint32_t position) const { return lap(position) + size_; }

  ProcessId writer(uint32_t head) const { return State::unpack(slot(head).state).writer; }

  // Gives up on the writer of `head`, and takes the slot back if that writer is dead.
  void abandon(uint32_t head) const {
    auto& word = slot(head).state;
    uint64_t seen = word;
    State state = State::unpack(seen);
    if (!state.writer) return;
    state = fabric_->is_alive(state.writer) ? State{state.lap, Phase::abandoned, state.writer}
                                            : State{state.lap, Phase::cancelled, {}};
    word.compare_exchange_strong(seen, state.pack());
  }

  // Each position read or skipped must be given back once.
  void give_room(uint32_t slots) const { header_->limit.fetch_add(slots); }

  // For an entry that is to count as more than one. False, and no change, if there is no room.
  bool take_room(uint32_t slots) const {
    if (static_cast<int32_t>(header_->limit - header_->tail - slots) <= 0) return false;
    charge(slots);
    return true;
  }
  void charge(uint32_t slots) const { header_->known_limit = header_->limit -= slots; }

  // No position at or after `head` can be claimed any more.
  void seal(uint32_t head) const { header_->known_limit = header_->limit = head; }

  uint32_t tail() const { return header_->tail.load(std::memory_order_relaxed); }
  uint32_t limit() const { return header_->limit; }
  uint32_t size() const { return size_; }

 private:
  static constexpr uint32_t kMostTries = 1U << 22;  // bounds the walk over a damaged ring

  struct alignas(kCacheLine) Slot {
    std::atomic<uint64_t> state;
    T value;
  };

  struct State {
    uint32_t lap;  // the first position of the lap after the one that wrote it; zero when new
    Phase phase;
    ProcessId writer;

    uint64_t pack() const {
      return uint64_t{lap} << 32 | uint64_t{static_cast<uint8_t>(phase)} << 30 | writer.value();
    }
    static State unpack(uint64_t word) {
      return {static_cast<uint32_t>(word >> 32), static_cast<Phase>(word >> 30 & 3),
              ProcessId(static_cast<uint32_t>(word) & ((1U << 30) - 1))};
    }
  };

  uint32_t lap(uint32_t position) const { return position & ~(size_ - 1); }

  Slot& slot(uint32_t position) const { return slots_[position & (size_ - 1)]; }

  bool has_room(uint32_t position) const {
    const auto is_before = [&](uint32_t limit) {
      return static_cast<int32_t>(limit - position) > 0;
    };
    if (is_before(header_->known_limit.load(std::memory_order_acquire))) return true;
    const uint32_t limit = header_->limit;
    header_->known_limit.store(limit, std::memory_order_release);
    return is_before(limit);
  }

  Fabric* fabric_;
  RingHeader* header_;
  uint32_t size_;
  Slot* slots_;
};

}  // namespace sv::sim
