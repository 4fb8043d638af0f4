// What the device knows of a pinned region's pages. Peers read it, so it is in shared memory.
#pragma once

#include "sim/memory/address_space.h"
#include "sim/memory/keys.h"
#include "sim/memory/release.h"

namespace sv::sim {

// A range that only grows.
struct Bounds {
  std::atomic<uint64_t> first_inverted;  // so that zeroed memory is an empty range
  std::atomic<uint64_t> end;

  Range range() const { return {~first_inverted.load(), end}; }
  void widen(Range by);
};

struct Pin {
  struct Gap {
    Bounds pages;
    Frame site;
    Release call;
    std::atomic<bool> is_reported;
  };

  ProcessId owner;
  std::atomic<uint32_t> gap_count;
  uint64_t displacement;    // from a gap to where its pages are kept
  Bounds written;           // by the device
  Bounds written_remotely;  // by peers' WRITEs and atomics
  std::array<Gap, 6> gaps;

  std::span<Gap> used_gaps() {
    return std::span(gaps).first(std::min<size_t>(gap_count, gaps.size()));
  }
  Gap* gap_in(Range bytes) {
    for (Gap& gap : used_gaps()) {
      if (gap.pages.range().overlaps(bytes)) return &gap;
    }
    return nullptr;
  }
};

// The `--check` finding for `user`, such as "a SEND". With no `site`, it is the calling thread's.
void report_use_of_gap(Fabric& fabric, const KeyEntry& entry, Pin::Gap& gap, Range bytes,
                       std::string_view user, uint32_t qp, Frame site);

}  // namespace sv::sim
