// What crosses between a provider and its device: WQEs in, CQEs out.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

namespace sv::hw {

// A packet sequence number. It wraps at 24 bits, so only distances between two mean anything.
class Psn {
 public:
  static constexpr uint32_t kModulus = 1U << 24;
  static constexpr uint32_t kWindow = kModulus / 2;

  constexpr Psn() = default;
  constexpr explicit Psn(uint32_t value) : value_(value % kModulus) {}

  constexpr uint32_t value() const { return value_; }
  constexpr Psn operator+(uint32_t packets) const { return Psn(value_ + packets); }
  constexpr Psn previous() const { return Psn(value_ - 1); }
  constexpr uint32_t since(Psn earlier) const { return (value_ - earlier.value_) % kModulus; }
  constexpr bool before(Psn other) const { return since(other) >= kWindow; }
  constexpr bool operator==(const Psn&) const = default;

 private:
  uint32_t value_ = 0;
};

// The place of a WQE in its queue. It runs freely and is masked only on access.
class WqeOffset {
 public:
  constexpr WqeOffset() = default;
  constexpr explicit WqeOffset(uint32_t value) : value_(value) {}

  constexpr uint32_t value() const { return value_; }
  constexpr WqeOffset operator+(uint32_t entries) const { return WqeOffset(value_ + entries); }
  constexpr uint32_t since(WqeOffset earlier) const { return value_ - earlier.value_; }
  constexpr bool operator==(const WqeOffset&) const = default;

 private:
  uint32_t value_ = 0;
};

class Qpn {
 public:
  static constexpr uint32_t kMulticast = 0xffffff;

  constexpr Qpn() = default;
  constexpr explicit Qpn(uint32_t value) : value_(value & 0xffffff) {}

  constexpr uint32_t value() const { return value_; }
  constexpr bool operator==(const Qpn&) const = default;

 private:
  uint32_t value_ = 0;
};

// An lkey or rkey: an index, and a tag that changes each time the index is used again.
class Key {
 public:
  constexpr Key() = default;
  constexpr explicit Key(uint32_t value) : value_(value) {}
  constexpr Key(uint32_t index, uint8_t tag) : value_(index << 8 | tag) {}

  constexpr uint32_t value() const { return value_; }
  constexpr uint32_t index() const { return value_ >> 8; }
  constexpr uint8_t tag() const { return static_cast<uint8_t>(value_); }
  constexpr bool operator==(const Key&) const = default;

 private:
  uint32_t value_ = 0;
};

enum class Opcode : uint8_t {
  send,
  send_with_imm,
  send_with_inv,
  rdma_write,
  rdma_write_with_imm,
  rdma_read,
  compare_swap,
  fetch_add,
  atomic_write,
  local_inv,
  bind_mw,
};
inline constexpr size_t kOpcodeCount = 11;

// The PSNs that a message of this length takes.
constexpr uint32_t packets_for(uint32_t length, uint32_t mtu) {
  return length <= mtu ? 1 : (length - 1) / mtu + 1;
}

// Where a packet goes, as an address handle or a connected QP holds it.
struct Path {
  ibv_gid gid;
  uint32_t flow_label;
  uint16_t lid;
  uint8_t port;  // the local one
  uint8_t service_level;
  uint8_t source_gid_index;
  uint8_t hop_limit;
  uint8_t traffic_class;
  uint8_t static_rate;
  bool global;
};

struct DatagramAddress {
  Path path;
  Qpn qpn;
  uint32_t qkey;
};

struct RemoteAccess {
  uint64_t address;
  uint64_t compare_or_add;
  uint64_t swap;
  Key key;
};

struct WindowBinding {
  uint64_t address;
  uint64_t length;
  Key window;  // the key that the window has once bound
  Key region;
  uint32_t access;
  bool by_verb;  // from ibv_bind_mw, the only way to bind a type 1 window
};

// A send WQE. Its scatter/gather list, or its inline bytes, follow it in the ring.
struct SendWqe {
  uint64_t wr_id;  // for fault rules and logs; no CQE carries it
  uint32_t length;
  uint32_t immediate;  // or the key to invalidate
  uint32_t srq_number;
  Opcode opcode;
  uint8_t sge_count;
  bool signaled : 1;
  bool solicited : 1;
  bool fenced : 1;
  bool inlined : 1;
  union {
    RemoteAccess remote{};
    DatagramAddress datagram;
    WindowBinding binding;
  };

  std::byte* inline_data() { return reinterpret_cast<std::byte*>(this + 1); }
  const std::byte* inline_data() const { return reinterpret_cast<const std::byte*>(this + 1); }
  ibv_sge* sges() { return reinterpret_cast<ibv_sge*>(this + 1); }
  const ibv_sge* sges() const { return reinterpret_cast<const ibv_sge*>(this + 1); }
};

enum class CqeKind : uint8_t {
  send_by_offset,    // names one WQE
  send_by_psn,       // covers every WR that ends at or before a PSN
  receive,           // names the oldest receive, or a slot of a shared receive queue
  send_terminal,     // the device has stopped, and will complete no WQE before this offset
  receive_terminal,  // likewise; with an SRQ, it names the receive that the QP had taken
};

// A shared receive's tag: its slot, and how often that has been used, so that a stale CQE shows.
inline constexpr uint32_t kMaxSlots = 1 << 15;
inline constexpr uint32_t kNoSlot = UINT32_MAX;
constexpr uint32_t make_slot_tag(uint32_t slot, uint16_t uses) {
  return uint32_t{uses} << 16 | slot;
}
constexpr uint32_t slot_of_tag(uint32_t tag) { return tag & 0xffff; }

struct Cqe {
  uint32_t member;      // the number by which the CQ knows the queue
  uint32_t generation;  // changes with each RESET and each reuse of the number
  uint32_t key;         // a WQE offset, a PSN or a slot, by `kind`
  uint32_t length;
  uint32_t immediate;
  Qpn local_qpn;
  Qpn source_qpn;
  uint16_t source_lid;
  uint16_t completions;  // how many work completions it stands for
  CqeKind kind;
  uint8_t status;  // an ibv_wc_status
  Opcode opcode;   // of the WR, or of the message received
  uint8_t service_level : 4;
  bool has_grh : 1;
  bool follows_loss : 1;  // an overrun lost the CQEs of the WRs before this one
  uint64_t timestamp;

  bool failed() const { return status != IBV_WC_SUCCESS; }
  bool is_send() const { return kind != CqeKind::receive && kind != CqeKind::receive_terminal; }
  bool is_terminal() const { return kind >= CqeKind::send_terminal; }
};

}  // namespace sv::hw
