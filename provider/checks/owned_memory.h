// The memory that the device owns: the buffers of outstanding receives, READs and atomics. In a
// program built with AddressSanitizer it is poisoned, so that a touch is caught at its line.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "sim/memory/address_space.h"

namespace sv::provider {

class OwnedMemory {
 public:
  static bool has_sanitizer();

  // True if another outstanding WR has some of it.
  bool claim(sim::Range buffer, bool is_receive);
  // True if it was any other WR's too, at any time since its claim.
  bool release(sim::Range buffer);
  // For a buffer that is sent. True if a receive has some of it.
  bool share(sim::Range buffer);

  // The first does nothing to a buffer that is shared.
  void poison(sim::Range buffer);
  void lift_poison(sim::Range buffer);

 private:
  // Buffers that overlap are joined, until the last of them is released.
  struct Cluster {
    uint64_t end;
    uint32_t claims;
    bool has_receive;
    bool is_shared;
    bool is_poisoned = false;
  };
  using Clusters = std::map<uint64_t, Cluster>;  // by first byte

  Clusters::iterator first_in(sim::Range range);
  static void unpoison(Clusters::value_type& cluster);

  std::mutex mutex_;
  Clusters clusters_;
  Clusters::node_type spare_;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace sv::provider
