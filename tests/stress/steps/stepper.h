// Halts a forked process at a chosen instruction between two marks.
#pragma once

#include <cstdint>
#include <vector>

#include "fixture/peer_process.h"

namespace sv::stress {

// For the forked process. `code` runs once a Stepper has taken hold of it.
void run_marked(const fixture::Line& line, const std::function<void()>& code);

// Just before an instruction. It holds for every fork of one parent.
struct Moment {
  uint32_t step;  // from the first mark
  uint64_t address;
  uint32_t earlier_passes;
};

class Stepper {
 public:
  // It needs x86-64, and the right to trace a child and to set its debug registers.
  static bool is_possible();

  // Returns with the process at the first mark.
  explicit Stepper(fixture::PeerProcess& process);

  // Steps to the second mark. Gives the moments just before and just after each change to the
  // fabric, and if asked the first pass of every instruction.
  std::vector<Moment> find_moments(bool wants_all) const;
  // Or at the second mark, if the process takes another way this time. Both let go of it.
  void kill_at(const Moment& moment) const;
  void stop_at(const Moment& moment) const;

 private:
  bool go_on(bool one_step) const;
  void run_to(const Moment& moment) const;

  fixture::PeerProcess& process_;
};

}  // namespace sv::stress
