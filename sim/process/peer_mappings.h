// Our own mappings of one peer's shared memory, through which a copy needs no system call.
#pragma once

#include <vector>

#include "sim/fabric/fabric.h"
#include "sim/memory/address_space.h"

namespace sv::sim {

// One thread at a time.
class PeerMappings {
 public:
  // Touching a file that has shrunk is a SIGBUS, so such files are mapped only if asked.
  PeerMappings(Fabric& fabric, ProcessId peer, bool maps_any_file)
      : fabric_(fabric), peer_(peer), maps_any_file_(maps_any_file) {}
  PeerMappings(const PeerMappings&) = delete;
  PeerMappings& operator=(const PeerMappings&) = delete;
  ~PeerMappings() { forget(); }

  ProcessId peer() const { return peer_; }

  // Where we have those bytes of the peer's, or null. Good until the next call.
  std::byte* find(const iovec& remote, bool writing);

  // Lets go of memory that the peer may have done with.
  void forget_stale();

 private:
  struct Known {
    Range range;
    std::byte* start;  // null if it cannot be mapped
    bool writable;
  };

  Known learn(Range bytes);
  os::Descriptor open_file(const Mapping& mapping) const;
  void forget();

  Fabric& fabric_;
  const ProcessId peer_;
  const bool maps_any_file_;
  uint32_t version_ = 0;
  std::vector<Known> known_;
  // Learning costs some hundred system calls, so it waits for copies that it would have saved.
  uint64_t missed_pages_ = 0;
  uint64_t patience_ = 64;
};

}  // namespace sv::sim
