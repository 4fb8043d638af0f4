// Who a process was and how it ended. It outlasts the process and its ProcessRecord.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "sim/fabric/log_records.h"

namespace sv::sim {

// A later process takes the record of the one this many before it.
inline constexpr uint32_t kMaxLives = 1 << 14;

// Each run adds a number of its own to this list, with commas between.
inline constexpr const char* kRunsVariable = "SHADOWVERBS_RUNS";

struct Crash {
  enum class State : uint8_t {
    none,
    handled,  // the program's handler has the signal, and may yet go on
    fatal,
  };

  std::atomic<State> state;
  int32_t signal;  // 0: AddressSanitizer reported an error
  Time time;
  FixedText<15> thread;
  std::array<Frame, 32> stack;  // after a signal, the first is no return address
};

// A bit for each entry of a table of notes.
struct NoteSet {
  std::array<std::atomic<uint64_t>, kMaxNotes / 64> words;

  void add(size_t entry) { words[entry / 64] |= uint64_t{1} << entry % 64; }
  bool has(size_t entry) const { return (words[entry / 64] >> entry % 64 & 1) != 0; }
};

struct LifeRecord {
  std::atomic<int32_t> pid;     // 0 until the rest is whole
  std::atomic<uint32_t> order;  // 0 in a forked child that has not used the fabric itself
  std::optional<uint32_t> rank;
  std::array<uint32_t, 4> runs;  // the innermost that it was started under
  FixedText<63> program;
  FixedText<63> host;

  std::atomic<uint32_t> qps_made;
  std::atomic<Time> last_made;  // a verbs object
  std::atomic<bool> has_alarm;
  NoteSet explanations;
  NoteSet findings;

  std::atomic<Time> exited_at;
  int32_t exit_status;
  Stack exit_stack;  // of a failing exit, while crashes are watched
  Crash crash;
};

}  // namespace sv::sim
