// What the fabric knows of each process that uses it.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <optional>

#include "sim/config/config.h"
#include "sim/fabric/ids.h"

namespace sv::sim {

// Dense, so that liveness is a load from a line that is hardly ever written.
struct ProcessSlot {
  pthread_mutex_t life;     // robust; its process's service thread holds it until death or exec
  pthread_mutex_t reaping;  // robust; held by whoever clears up after a dead process
  std::atomic<ProcessId> registered;
  uint32_t registrations;

  bool is_held() const {
    return (__atomic_load_n(&life.__data.__lock, __ATOMIC_SEQ_CST) & FUTEX_TID_MASK) != 0;
  }
};

struct alignas(8) Copier {
  ProcessId process;
  int32_t thread;
};

// Held by a thread while it touches this process's shared objects or memory: see PeerAccess.
struct alignas(kCacheLine) AccessSlot {
  static constexpr uint64_t kRevoked = uint64_t{1} << 31;
  static constexpr uint64_t kQuarantined = uint64_t{1} << 30;  // the target has seen the revocation
  static constexpr uint64_t kAccessorMask = (uint64_t{1} << 30) - 1;
  static constexpr uint64_t kOneAccess = uint64_t{1} << 32;

  // The number of accesses so far, whether this one is revoked, and the accessor if there is one.
  std::atomic<uint64_t> state;
  std::atomic<Copier> last_copier;
  // The kernel reads these when a copy starts, so that spoiling the first stops the copy.
  std::array<iovec, kMaxSges + 2> pieces;
};

enum class Resource : uint8_t { pd, mr, mw, ah, cq, qp, srq, device_memory };
inline constexpr size_t kResourceCount = 8;

struct KeyChunk;
struct RingHeader;

// An open device, for events that go to all. Zero when free.
struct Listener {
  uint32_t channel : 24;
  uint32_t device : 8;  // its place in its host
};

struct ProcessRecord {
  static constexpr size_t kAccessSlots = 32;
  static constexpr size_t kKeyChunks = 4608;
  static constexpr size_t kListeners = 1024;

  // Written once, before the process is registered.
  int32_t pid;
  int32_t thread;  // the service thread: unlike the first, it lives as long as the process
  uint64_t pid_namespace;
  uint64_t guard_address;  // of a page that no other process, nor this one after exec, has mapped
  uint32_t order;          // from 1, by first use of the fabric
  uint32_t life;           // the number of its LifeRecord
  uint32_t host;
  std::optional<uint32_t> rank;
  uint32_t key_salt;  // makes its keys differ from other processes'
  FixedText<63> name;

  alignas(kCacheLine) std::atomic<uint32_t> wakeups;  // its service thread sleeps on this
  std::atomic<uint32_t> served;                       // the wake-up that it has last dealt with
  std::atomic<Time> next_deadline;
  std::atomic<uint32_t> blocked_in;     // 1 + the Verb that a thread last went to sleep in, or 0
  std::atomic<uint32_t> folding;        // TrafficFolds under way
  std::atomic<bool> needs_recovery;     // see recover_qps
  std::atomic<bool> has_broken_stream;  // see report_broken_stream
  std::atomic<bool> has_late_events;    // see raise_late_events
  std::array<std::atomic<uint64_t>, kMaxProcesses / 64> memory_requests;  // a bit for each slot

  // Changes before an address that a key leads to may come to be other memory: see PeerMappings.
  alignas(kCacheLine) std::atomic<uint32_t> memory_version;

  // With a wire: see sim/wire/response_queue.h.
  alignas(kCacheLine) std::atomic<bool> wants_socket;
  std::atomic<Ref<RingHeader>> responses;
  std::atomic<uint32_t> responses_read;
  std::atomic<uint32_t> responses_stuck_at;  // one more than that, if it was waited for in vain

  std::array<std::array<std::atomic<uint32_t>, kResourceCount>, kMaxHostDevices> usage;
  std::array<std::atomic<Listener>, kListeners> listeners;
  std::array<std::atomic<Ref<KeyChunk>>, kKeyChunks> key_chunks;

  // Last, as it alone is not cleared for a new process: an accessor may be about to find its target
  // gone.
  std::array<AccessSlot, kAccessSlots> accesses;
};

}  // namespace sv::sim
