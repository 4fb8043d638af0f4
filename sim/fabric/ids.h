// How things are named in shared memory, where pointers mean nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/config/reason.h"
#include "sim/config/time.h"

namespace sv::sim {

inline constexpr size_t kCacheLine = 64;
inline constexpr uint32_t kMaxProcesses = 1024;

// A slot of the process table and which of its registrations is meant. It fits in 30 bits.
class ProcessId {
 public:
  constexpr ProcessId() = default;
  constexpr explicit ProcessId(uint32_t value) : value_(value) {}
  constexpr ProcessId(uint32_t slot, uint32_t registration)
      : value_((registration % 0xfffff + 1) * kMaxProcesses + slot) {}

  constexpr uint32_t value() const { return value_; }
  constexpr uint32_t slot() const { return value_ % kMaxProcesses; }
  constexpr explicit operator bool() const { return value_ != 0; }
  constexpr bool operator==(const ProcessId&) const = default;

 private:
  uint32_t value_ = 0;
};

// Where a T lies in the fabric's file, in cache lines. Fabric::at() follows it.
template <class T>
class Ref {
 public:
  constexpr Ref() = default;
  constexpr explicit Ref(uint64_t offset) : line_(static_cast<uint32_t>(offset / kCacheLine)) {}

  constexpr uint64_t offset() const { return uint64_t{line_} * kCacheLine; }
  constexpr explicit operator bool() const { return line_ != 0; }
  constexpr bool operator==(const Ref&) const = default;

 private:
  uint32_t line_ = 0;
};

struct PortId {
  uint16_t device = 0;
  uint8_t number = 1;  // from 1, as in verbs

  bool operator==(const PortId&) const = default;
};

}  // namespace sv::sim
