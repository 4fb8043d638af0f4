// Hands out this process's QP and SRQ numbers, and enters them in the directory.
#pragma once

#include <deque>

#include "sim/fabric/directory.h"
#include "sim/memory/arena.h"

namespace sv::sim {

class Numbers {
 public:
  Numbers(Arena& arena, ProcessId owner) : arena_(arena), owner_(owner) {}

  hw::Qpn take();
  // A null reference makes the number lead nowhere.
  void point(hw::Qpn number, Ref<Numbered> context);
  void give_back(hw::Qpn number, bool goes_next = false);

 private:
  void claim_block();

  Arena& arena_;
  const ProcessId owner_;
  std::mutex mutex_;
  std::map<uint32_t, Shared<NumberPage>> pages_;
  std::deque<hw::Qpn> unused_;  // oldest first, so that late packets seldom find a new QP
};

}  // namespace sv::sim
