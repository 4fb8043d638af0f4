// What the processes of a storm tell each other outside the device. It has no lock, since any of
// them may be killed at any moment.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace sv::stress {

inline constexpr uint32_t kProcesses = 4;
inline constexpr uint32_t kThreads = 3;
inline constexpr uint32_t kNodes = kProcesses * kThreads;

// Each thread is a node, with a link to the nodes so far ahead. The first is in its own process.
inline constexpr std::array<uint32_t, 3> kStrides{kProcesses, 1, 2};

constexpr uint32_t node_at(uint32_t link, uint32_t side) {
  return (link + side * kStrides[link / kNodes]) % kNodes;
}
constexpr uint32_t process_at(uint32_t link, uint32_t side) {
  return node_at(link, side) % kProcesses;
}

// What one side needs to know to reach the other.
struct Card {
  uint32_t life;
  uint32_t sending_qpn;
  uint32_t receiving_qpn;
  uint32_t srq_number;
  uint32_t area_key;
  uint32_t noise_key;
  uint32_t window_key;
  uint64_t area;
};

// A link carries one connection after another. Each is a round, and whoever leaves it moves `round`
// on first, which explains any error that its peer then meets.
struct Link {
  struct Side {
    // A side can be a round ahead of its peer, but not two.
    std::array<Card, 2> cards;
    // The last round in which it came so far.
    std::atomic<uint32_t> offered;
    std::atomic<uint32_t> ready;
    std::atomic<uint32_t> finished;
    std::atomic<uint32_t> life;
  };

  void leave(uint32_t current) { round.compare_exchange_strong(current, current + 1); }

  std::atomic<uint32_t> round = 1;
  std::array<Side, 2> sides;
};

struct Board {
  struct Process {
    std::atomic<int> pid;
    // One more just before it is killed, and one more again once it is dead.
    std::atomic<uint32_t> life;
    std::atomic<uint64_t> whole_rounds;
  };

  std::array<Link, kNodes * kStrides.size()> links;
  std::array<Process, kProcesses> processes;
  bool lossy;
  bool has_stops;
  std::atomic<bool> ending;
  std::atomic<uint64_t> completions;
  std::atomic<uint64_t> deaths_seen;
};

}  // namespace sv::stress
