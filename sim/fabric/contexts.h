// The state of QPs, CQs and receive queues that an adapter would hold. Each lies in its owner's
// arena; other processes reach it during a PeerAccess.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "hardware/formats.h"
#include "sim/config/config.h"
#include "sim/fabric/counters.h"
#include "sim/fabric/ids.h"
#include "sim/transport/responder_state.h"
#include "sim/transport/status.h"

namespace sv::sim {

class PayloadBuffers;
struct RingHeader;

// Where the events of an object go: a channel of its owner, and the object's handle there.
struct EventTarget {
  uint32_t channel = 0;  // 0: nowhere
  uint32_t handle = 0;
};

// `firing` is as `none`, but shows that an event may be owed should the one who raises it die.
enum class Arming : uint8_t { none, firing, solicited, any };
constexpr bool is_armed(Arming arming) { return arming >= Arming::solicited; }

struct CqContext {
  static constexpr uint32_t kAttentionBits = 64 * 64;

  std::atomic<Ref<RingHeader>> ring;
  Ref<PayloadBuffers> payloads;  // its process's
  uint32_t capacity;
  uint32_t ordinal;  // from 1, by creation in its process
  uint16_t device;
  bool ignores_overrun;
  bool wants_timestamps;
  std::atomic<bool> overrun;
  std::atomic<bool> resizing;
  std::atomic<bool> has_late_sends;  // a receive's CQE is ahead of a send's that may have caused it
  std::atomic<Arming> arming;
  EventTarget completion_events;
  EventTarget async_events;
  std::atomic<uint32_t> raised;  // events of both sorts
  std::atomic<uint16_t> moderation_count;
  std::atomic<uint32_t> withheld;  // completions whose event moderation has put off

  // Which members have a terminal CQE due, modulo the size: a summary, then the bits.
  std::atomic<uint64_t> attention;
  std::array<std::atomic<uint64_t>, kAttentionBits / 64> attention_bits;
};

// What the directory leads to: QPs and XRC SRQs take their numbers from one space.
enum class Numbered : uint32_t { qp = 0x51500001, srq = 0x53520001 };

// A work queue's tie to its CQ, and the room kept for its terminal CQE.
struct CqBinding {
  Ref<CqContext> cq;
  uint32_t member;
  std::atomic<uint32_t> generation;
  std::atomic<bool> terminal_due;
  std::atomic<bool> lost_cqe;
};

// Which QP has a receive of a shared queue.
struct alignas(8) ReceiveClaim {
  static constexpr uint32_t kWon = 1U << 31;

  uint32_t slot;
  uint32_t state;  // kWon and the QP's number, or how often it has been reopened

  static ReceiveClaim won(uint32_t slot, hw::Qpn taker) { return {slot, kWon | taker.value()}; }
  // To the storage's successor.
  static ReceiveClaim moved() { return {hw::kNoSlot, kWon}; }

  bool is_open(uint32_t wanted) const { return slot == wanted && state < kWon; }
  // Still open, but not to a responder that has already looked.
  ReceiveClaim reopened() const { return {slot, (state + 1) % kWon}; }
  bool operator==(const ReceiveClaim&) const = default;
};

struct ReceiveWqe {
  std::atomic<ReceiveClaim> claim;  // in a shared queue
  std::atomic<uint32_t> posted_as;  // in a QP's own: one more than its offset, and written last
  uint32_t sge_count;

  ibv_sge* sges() { return reinterpret_cast<ibv_sge*>(this + 1); }
};

// The WQEs follow. A shared queue's stay in their slots until polled, so it also has a ring of
// slot numbers in posting order, after them.
struct alignas(kCacheLine) ReceiveStorage {
  uint32_t slots;  // a power of two
  uint32_t stride;
  Ref<ReceiveStorage> successor;  // once the queue is resized
};

struct ReceiveQueueContext {
  Numbered kind;
  bool shared;
  uint32_t pd;
  uint32_t capacity;
  std::atomic<Ref<ReceiveStorage>> storage;
  std::atomic<uint32_t> limit;  // of an SRQ; 0 when disarmed
  EventTarget async_events;
  std::atomic<uint32_t> raised;
  uint64_t xrcd;  // of an XRC SRQ, which completes on a CQ of its own
  CqBinding completions;

  alignas(kCacheLine) std::atomic<uint32_t> taken;   // by responders
  alignas(kCacheLine) std::atomic<uint32_t> posted;  // these two by the owner
  std::atomic<uint32_t> retired;
};

// A receive that a responder has taken and not yet completed. One word, written before each step,
// so that a successor can tell how far a responder came that was killed or stopped.
struct alignas(8) HeldReceive {
  enum class Stage : uint32_t { none, taking, filling, completing };

  HeldReceive() = default;
  // `where` is its CQE's position while completing, and its claim's state while taking.
  HeldReceive(Stage reached, uint32_t where, uint32_t which)
      : step(where << 2 | static_cast<uint32_t>(reached)), slot(which) {}

  uint32_t step;  // not bit-fields, which stall a load that follows their stores
  uint32_t slot;  // its offset, or its slot in a shared queue

  Stage stage() const { return static_cast<Stage>(step & 3); }
  bool is_held() const { return stage() >= Stage::filling; }
  HeldReceive at(Stage next, uint32_t where = 0) const { return {next, where, slot}; }
  // The whole position, from one that is not far from it.
  uint32_t position_near(uint32_t other) const {
    return other + (static_cast<int32_t>(step - (other << 2)) >> 2);
  }
};

// Belongs to whichever thread holds `lock`, in whichever process.
struct alignas(kCacheLine) ResponderContext {
  std::atomic<uint64_t> lock;  // a SharedLock
  std::atomic<HeldReceive> held;
  hw::Qpn xrc_srq;    // where an XRC target has that receive from
  bool overwhelmed;   // senders have waited for a receive in vain, and now drop at once
  bool kept_waiting;  // a datagram is waiting for one
  std::optional<uint32_t> invalidated;  // the key that the message under way has ended
  Traffic traffic;
  transport::ResponderState state;
  std::array<std::atomic<uint64_t>, 8> rule_counts;  // see FaultPoint
};

// Written by the owner alone, for `status` and for the report on a stuck run.
struct alignas(kCacheLine) RequesterStatus {
  std::atomic<uint32_t> posted;
  std::atomic<uint32_t> finished;  // by the device
  std::atomic<uint32_t> covered;   // by a CQE
  std::atomic<uint32_t> freed;     // by a poll
  std::atomic<uint32_t> bursts;  // odd while it is sending, and may owe a CQE for what has arrived
  std::atomic<Waiting> waiting;
  std::atomic<DropReason> drop_reason;  // the latest, since the last progress
  Traffic traffic;
  std::atomic<uint32_t> responses_end;  // by others: after its last in the queue from the wire
};

// Of a QP's move to ERR.
enum class Announcement : uint8_t { owed, begun, done };

// What a QP that has accepted on iWARP may not start until its peer has sent.
enum class HeldBack : uint8_t { nothing, sends, all };

struct QpContext {
  Numbered kind;
  std::atomic<uint8_t> state;  // an ibv_qp_state
  uint8_t type;                // an ibv_qp_type
  PortId port;
  hw::Qpn qpn;
  uint32_t ordinal;  // from 1, by creation in its process
  uint32_t pd;
  uint32_t send_capacity;
  uint64_t xrcd;
  std::atomic<uint32_t> openers;  // of an XRC target: the handles to it, in any process
  Ref<ReceiveQueueContext> receives;
  CqBinding send_completions;
  CqBinding receive_completions;
  EventTarget async_events;
  std::atomic<uint32_t> raised;
  std::atomic<Announcement> announcement;
  std::atomic<HeldBack> held_back;
  std::atomic<uint32_t> late_events;  // a bit for each ibv_event_type that is still to be raised

  // Attributes. Those that may change while packets arrive are atomic.
  hw::Path path;
  hw::Qpn peer;
  PortId peer_port;  // where `path` leads; its number is 0 if nowhere
  uint32_t mtu;      // in bytes
  hw::Psn first_send_psn;
  hw::Psn first_receive_psn;
  std::atomic<uint32_t> qkey;
  std::atomic<uint32_t> access;
  std::atomic<uint8_t> min_rnr_timer;
  std::atomic<uint8_t> max_dest_rd_atomic;
  uint8_t max_rd_atomic;
  uint8_t timeout;
  uint8_t retry_count;
  uint8_t rnr_retry;

  ResponderContext responder;
  RequesterStatus requester;
  // One more than the slot of the last receive whose CQE the owner has read from its ring.
  alignas(kCacheLine) std::atomic<uint32_t> receipt;

  // The responder's results of atomics follow, as many as the device lets be in flight.
  static size_t results_on(const DeviceConfig& device) {
    return std::clamp<size_t>(device.limits.max_rd_atomic, 1, UINT8_MAX);
  }
  std::span<transport::AtomicResult> atomic_results(const DeviceConfig& device) {
    return {reinterpret_cast<transport::AtomicResult*>(this + 1), results_on(device)};
  }

  ibv_qp_state current_state() const { return static_cast<ibv_qp_state>(state.load() & 7); }
  bool is_reliable() const { return type != IBV_QPT_UD && type != IBV_QPT_UC; }
  bool can_receive() const {
    const ibv_qp_state now = current_state();
    return now >= IBV_QPS_RTR && now < IBV_QPS_ERR;
  }
};

}  // namespace sv::sim
