#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Tells of each failure of this host's devices once, even if the device has come back since.
class FailureWatch {
 public:
  explicit FailureWatch(const Fabric& fabric) : fabric_(fabric) {
    for_each_new([](uint32_t) {});
  }

  template <class Visitor>
  void for_each_new(Visitor visit) {
    const HostConfig& host = fabric_.own_host();
    for (uint32_t slot = 0; slot < host.device_count; ++slot) {
      const uint32_t failures = fabric_.record_of(host.first_device + slot).failures;
      if (std::exchange(seen_[slot], failures) != failures) visit(host.first_device + slot);
    }
  }

 private:
  const Fabric& fabric_;
  std::array<uint32_t, kMaxHostDevices> seen_{};
};

}  // namespace sv::sim
