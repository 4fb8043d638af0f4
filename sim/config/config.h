// What a fabric is made from. The initial values are the `default` profile.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sim/config/allowances.h"
#include "sim/config/fixed_text.h"
#include "sim/config/time.h"
#include "sim/config/topology.h"
#include "sim/config/wire.h"

namespace sv::sim {

inline constexpr uint32_t kMaxAddresses = 6;

// Two values of Limits::memlock.
inline constexpr uint64_t kUnlimited = UINT64_MAX;
inline constexpr uint64_t kAsRlimit = UINT64_MAX - 1;

// A trace can lower each limit; none can go above its initial value.
struct Limits {
  uint32_t max_pd = 65536;
  uint32_t max_mr = 1U << 20;
  uint32_t max_mw = 65536;
  uint32_t max_ah = 1U << 20;
  uint32_t max_cq = 65536;
  uint32_t max_cqe = (1U << 20) - 1;
  uint32_t max_qp = 1U << 18;
  uint32_t max_qp_wr = 32768;
  uint32_t max_sge = 32;  // caps the next three
  uint32_t max_send_sge = 32;
  uint32_t max_recv_sge = 32;
  uint32_t max_sge_rd = 32;
  uint32_t max_inline_data = 1024;
  uint32_t max_rd_atomic = 16;
  uint32_t max_srq = 16384;
  uint32_t max_srq_wr = 32768;
  uint32_t max_mcast_grp = 256;
  uint32_t max_mcast_qp_attach = 64;
  uint32_t max_dm_size = 1U << 20;
  uint32_t max_msg_size = 1U << 30;
  uint32_t completion_vectors = 8;
  uint64_t memlock = kUnlimited;  // bytes that one process may lock

  uint32_t sges(uint32_t Limits::*of) const { return this->*of < max_sge ? this->*of : max_sge; }
  bool operator==(const Limits&) const = default;
};

inline constexpr size_t kMaxSges = Limits{}.max_sge;

// What is switched off is not advertised, and gives EOPNOTSUPP.
struct Capabilities {
  bool uc = true;
  bool ud = true;
  bool xrc = true;
  bool srq = true;
  bool atomics = true;
  bool memory_windows = true;
  bool on_demand_paging = true;
  bool device_memory = true;
  bool multicast = true;
  bool timestamps = true;
  bool solicited_arming = true;
  bool dmabuf = false;  // a memfd stands in for a GPU's memory, which Linux would refuse
  bool immediate_data = true;

  bool operator==(const Capabilities&) const = default;
};

// What buffers that are undefined hold, under `poison_undefined` and `poison_receives`.
inline constexpr std::byte kPoisonByte{0xbd};

// What a failed completion holds in the fields that mean nothing after an error.
enum class ErrorFields : uint8_t { zero, unwritten, opcode, misleading };

// The respects in which real devices differ.
struct Behaviour {
  // These are the rows of freedoms.h, which describes them.
  bool slow_connection_manager = false;
  bool late_async_events = false;
  bool lazy_reads = false;
  bool receive_before_send = false;
  bool overtake_fetches = false;
  bool relaxed_ordering = false;
  bool bytes_out_of_order = false;
  bool early_completion = false;
  bool refuse_file_mappings = false;
  bool refuse_large_path_mtu = false;
  bool refuse_unknown_rates = false;
  bool refuse_uc_on_srq = false;
  bool pin_pages = false;
  bool poison_undefined = false;
  bool poison_receives = false;
  bool reuse_qp_numbers = false;
  bool reuse_keys = false;
  bool short_polls = false;
  bool busy_polls = false;
  bool empty_events = false;

  bool round_up_queues = false;          // queues and CQs grow to a power of two
  bool round_up_spares_a_slot = false;   // or rather to one less
  bool free_slots_unpolled = false;      // a send slot is free once its WR has finished
  bool keep_cqes_on_destroy = false;     // unpolled completions outlive their QP
  bool keep_cqes_on_reset = false;       // or its RESET
  bool survive_cq_overrun = false;       // the entry is lost and CQ_ERR raised, but the CQ works on
  bool retry_7_is_unlimited = false;     // retry_cnt 7 never runs out
  bool grh_flag_on_rc = false;           // IBV_WC_GRH is set on connected QPs too
  bool check_atomics_at_post = false;    // a misaligned atomic is refused with EINVAL
  bool any_atomic_length = false;        // a local length other than 8 is tolerated
  bool check_opcodes_at_post = true;     // or one that the QP lacks completes with LOC_QP_OP_ERR
  bool bad_invalidate_is_acked = false;  // only the receive of a SEND_WITH_INV fails for its key
  bool drop_oversize_ud = false;         // a datagram above the MTU succeeds and goes nowhere
  bool ud_error_is_fatal = false;        // a UD send error leads to ERR, not SQE
  bool send_error_is_solicited = true;
  bool post_in_error_wakes = true;  // a WR posted in ERR fires an armed CQ
  bool comm_est_event = true;
  bool last_wqe_event = true;
  bool responder_error_events = true;         // QP_ACCESS_ERR and QP_REQ_ERR
  bool short_receive_is_operational = false;  // the sender gets REM_OP_ERR
  bool flush_receives_posted_in_error = true;
  bool bad_wr_in_reset = true;   // a post that is refused for the QP's state sets bad_wr
  bool copy_on_fork = true;      // as from Linux 5.12, which makes ibv_fork_init needless
  bool hold_early_sends = true;  // these three on iWARP
  bool hold_early_rdma = false;
  bool read_sink_needs_remote_write = true;
  ErrorFields error_fields = ErrorFields::zero;
  int post_in_error_errno = 0;  // 0: accepted and flushed
  int send_before_rts_errno = EINVAL;
  int too_many_sges_errno = EINVAL;
  ibv_wc_status send_key_status = IBV_WC_LOC_PROT_ERR;            // of a SEND or a WRITE
  ibv_wc_status short_receive_status = IBV_WC_LOC_LEN_ERR;        // at the receiver
  ibv_wc_status receive_key_status = IBV_WC_LOC_PROT_ERR;         // at the receiver
  ibv_wc_status invalid_request_status = IBV_WC_REM_INV_REQ_ERR;  // at the requester

  bool operator==(const Behaviour&) const = default;
};

constexpr uint32_t bytes_of(ibv_mtu mtu) { return 128U << mtu; }

enum class LinkLayer : uint8_t { infiniband, ethernet };
enum class Transport : uint8_t { infiniband, iwarp };

// An entry of a RoCE port's GID table. The first three are of RoCE v2.
enum class GidSlot : uint8_t { link_local, ipv4, ipv6, link_local_v1, ipv4_v1, ipv6_v1, empty };
inline constexpr uint32_t kMaxGidSlots = 10;

constexpr bool is_v1(GidSlot slot) { return slot > GidSlot::ipv6; }
constexpr bool holds_ipv4(GidSlot slot) {
  return slot == GidSlot::ipv4 || slot == GidSlot::ipv4_v1;
}
constexpr bool holds_ipv6(GidSlot slot) {
  return slot == GidSlot::ipv6 || slot == GidSlot::ipv6_v1;
}

struct DeviceConfig {
  FixedText<63> name{"shadow0"};
  FixedText<31> profile{"default"};
  LinkLayer link_layer = LinkLayer::infiniband;
  Transport transport = Transport::infiniband;
  ibv_mtu mtu = IBV_MTU_4096;
  uint32_t ports = 1;
  uint32_t address_count = 0;
  std::array<InterfaceAddress, kMaxAddresses> addresses{};  // of its first port
  uint32_t gid_count = 2;
  std::array<GidSlot, kMaxGidSlots> gids{GidSlot::link_local, GidSlot::ipv4};
  LinkConfig link;
  Placement placement;  // in a cluster
  Limits limits;
  Capabilities capabilities;
  Behaviour behaviour;
  Allowances allowances = kAllAllowances;

  bool allows(Allowance allowance) const { return allowances[static_cast<size_t>(allowance)]; }
  std::span<const GidSlot> gid_slots() const { return std::span(gids).first(gid_count); }
  bool is_iwarp() const { return transport == Transport::iwarp; }
  bool is_roce() const { return link_layer == LinkLayer::ethernet && !is_iwarp(); }
  bool can_reach(const DeviceConfig& other) const {
    return link_layer == other.link_layer && transport == other.transport;
  }
  // What the buffer of a READ or an atomic needs. On iWARP the peer writes the answer to it.
  uint32_t sink_rights() const {
    const bool is_remote = is_iwarp() && behaviour.read_sink_needs_remote_write;
    return is_remote ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE;
  }
  bool operator==(const DeviceConfig&) const = default;
};

enum class Schedule : uint8_t { eager, lazy, random, chaos };

constexpr bool is_random(Schedule schedule) { return schedule >= Schedule::random; }

struct FabricConfig {
  uint64_t seed = 1;
  Schedule schedule = Schedule::eager;
  double time_scale = 1;       // multiplies ACK, RNR and connection-manager timeouts
  bool virtual_clock = false;  // time moves only when the program advances it
  bool rails_are_routed = true;
  HostNetwork network = HostNetwork::automatic;
  std::vector<DeviceConfig> devices = std::vector<DeviceConfig>(1);  // host by host
  std::vector<HostConfig> hosts;  // none: every process sees every device
  WireConfig wire;

  uint32_t device_count() const { return static_cast<uint32_t>(devices.size()); }

  // For what is of no one device, such as an event channel: any device can turn it off.
  bool allows(Allowance allowance) const {
    for (uint32_t index = 0; index < device_count(); ++index) {
      if (!devices[index].allows(allowance)) return false;
    }
    return true;
  }
};

}  // namespace sv::sim
