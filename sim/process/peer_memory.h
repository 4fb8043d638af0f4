// Moves bytes to and from the process being accessed.
//
// Memory that we can map is copied with no system call, and the rest by process_vm_writev and
// _readv. Where those are refused, or the peer is in
// another PID namespace, a descriptor of its /proc/PID/mem does it: opened here, or else opened by
// the peer and passed over a socket.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "sim/fabric/fabric.h"
#include "sim/ib/pieces.h"
#include "sim/os/kept_file.h"
#include "sim/process/peer_mappings.h"

namespace sv::sim {

class PeerAccess;

enum class Copied : uint8_t {
  all,
  local_fault,   // our own memory is not mapped
  remote_fault,  // the target's is not
  not_now,       // the access was revoked, the target has died, or its descriptor has yet to come
};

class PeerMemory {
 public:
  enum class Way : uint8_t { to_target, to_target_at_once, from_target };

  PeerMemory(Fabric& fabric, ProcessId self);

  // The lists have one total length. The last byte is the last to land, but for a word written at
  // once. Within one process it is a plain memcpy unless `careful`.
  Copied copy(const PeerAccess& access, Way way, PieceList local, PieceList remote, bool careful);

  // Finds the way to the target now, while it can still answer: it may be stopped later.
  void prepare(const PeerAccess& access);

  // For the service thread.
  void answer_requests();
  void forget_unused();

 private:
  using MemoryFile = os::KeptFile;

  struct Mapped {
    std::mutex mutex;
    std::optional<PeerMappings> mappings;
  };

  bool can_call_on(ProcessId target) const;
  size_t copy_by_mapping(const PeerAccess& access, Way way, PieceList local, PieceList remote);
  std::optional<Copied> copy_directly(const PeerAccess& access, Way way, PieceList local,
                                      PieceList remote);
  Copied copy_by_file(const PeerAccess& access, Way way, PieceList local, PieceList remote);
  std::shared_ptr<MemoryFile> file_of(ProcessId target);
  os::Descriptor ask_for_file(ProcessId target);

  Fabric& fabric_;
  const ProcessId self_;
  const bool file_only_;
  const bool maps_any_file_;
  const MemoryFile own_memory_;  // opened at once: after chroot or setuid it cannot be
  std::array<std::atomic<ProcessId>, kMaxProcesses> refused_{};  // by slot
  std::array<Mapped, 64> mapped_;  // by slot, for the first of those that share a place
  std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<MemoryFile>> files_;  // by process id
  std::map<uint32_t, std::optional<os::KeptFile>> open_requests_;
};

}  // namespace sv::sim
