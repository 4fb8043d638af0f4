// The record of each process that has used the fabric.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Gives this process a record unless it has one, and returns its number. Throws sim::Error.
uint32_t begin_life(Fabric& fabric);

// Null in a process that has none, such as the child of a vfork. A signal handler may call it.
LifeRecord* own_life();

// By number, from 0 to header().lives.
inline LifeRecord& life(const Fabric& fabric, uint32_t number) {
  return fabric.layout().lives[number % kMaxLives];
}

// Calls `visit(LifeRecord&)` for each whose number is `first` or above.
template <class Visitor>
void for_each_life(const Fabric& fabric, uint32_t first, Visitor visit) {
  const uint32_t end = fabric.header().lives;
  for (uint32_t number = std::max(first, end - std::min(end, kMaxLives)); number < end; ++number) {
    if (life(fabric, number).pid != 0) visit(life(fabric, number));
  }
}

}  // namespace sv::sim
