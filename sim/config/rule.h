// A fault rule, as the trace reader makes it and the fabric holds it.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>

#include "hardware/formats.h"
#include "sim/config/config.h"
#include "sim/config/verb.h"

namespace sv::sim {

inline constexpr uint32_t kMaxRules = 10000;

enum class Point : uint8_t { wr, recv, packet, cqe, call, cm, time };
inline constexpr size_t kPointCount = 7;

enum class Action : uint8_t {
  fail,          // wr, recv: `status`. cm: the step ends in `cm_event`
  set_errno,     // call: `error_number`
  drop,          // packet, cm
  delay,         // wr, recv, packet, cqe, call, cm: by `duration`; what follows waits behind it
  duplicate,     // packet, cqe, cm
  reorder,       // packet: the next one overtakes it
  corrupt,       // packet: lost to the ICRC, or delivered with a bit flipped if `silent`
  rnr,           // recv
  hold,          // cqe: `until` a moment, and for `duration` at most
  stale,         // cqe: one that names no outstanding WR comes first
  reject,        // cm: `reject_reason`
  disconnect,    // cm, time: established connections end
  delay_return,  // call: by `duration`, after it has done its work
  interrupt,     // call: `duration` later, a signal breaks into the thread's wait
  kill,          // call: the process dies
  // The rest can be done at any point.
  qp_error,  // with QP_FATAL
  cq_overrun,
  async_event,  // `event`
  cm_event,     // `cm_event`: ADDR_CHANGE or DEVICE_REMOVAL on every id bound to the device
  port_down,    // `port`, for `duration`
  port_up,      // `port`
  partition,    // `from`, `to`, `one_way`, for `duration`
  host_down,    // the target falls silent, for `duration`
  device_fatal,
  device_reset,    // its QPs fail, and it works again after `duration`
  device_remove,   // for `duration`
  device_add,      // also one that has failed
  host_crash,      // its processes are killed, and it is silent for `duration`
  host_freeze,     // they are stopped, likewise
  link_change,     // `port`, `link`, for `duration`
  address_remove,  // `port`, `address`, for `duration`
  address_add,     // `port`, `address`
};

enum class PacketKind : uint8_t { data, ack, nak, read_response };

// The first two are the local steps of resolving; the rest cross the fabric.
enum class CmMessage : uint8_t {
  addr,
  route,
  req,
  rep,
  rtu,
  rej,
  dreq,
  drep,
  sidr_req,
  sidr_rep,
  join
};

// Whether a packet's or a connection message's party is its sender or its receiver.
enum class Direction : uint8_t { out, in };

enum class Queue : uint8_t { send, recv };

enum class HoldUntil : uint8_t { arm, receive, polls };

// Picks devices, processes and QPs. What is left empty picks all.
struct Party {
  // How many QPs a process had made when the rule was armed.
  struct EarlierQps {
    uint32_t process = 0;  // its order
    uint32_t count = 0;

    bool operator==(const EarlierQps&) const = default;
  };

  std::bitset<kMaxDevices> devices;       // by index in the fabric
  uint32_t port = 0;                      // 0: any
  std::bitset<kMaxDevices> peer_devices;  // at the other end of a connection
  uint32_t peer_port = 0;
  std::optional<uint32_t> process_order;  // from 1, by first use of the fabric
  FixedText<63> process_name;             // the last part of argv[0]
  std::optional<uint32_t> rank;           // as its launcher numbers it
  std::optional<uint32_t> qp;             // from 1, by creation in its process
  bool qp_since_arming = false;
  std::array<EarlierQps, 16> earlier_qps;

  bool has_device(uint32_t index) const { return devices.none() || devices[index % kMaxDevices]; }

  bool operator==(const Party&) const = default;
};

// Each set is indexed by its enumeration, and an empty one matches anything.
struct Match {
  Party party;
  std::bitset<16> qp_types;
  std::bitset<hw::kOpcodeCount> opcodes;
  std::bitset<kVerbNames.size()> verbs;
  std::bitset<IBV_QPS_ERR + 1> qp_states;  // that ibv_modify_qp asks for
  std::bitset<4> packet_kinds;
  std::bitset<11> cm_messages;
  Direction direction = Direction::out;
  std::optional<Queue> queue;  // of a CQE
  std::optional<bool> signaled;
  std::optional<uint64_t> wr_id;
  uint64_t min_length = 0;
  uint64_t max_length = UINT64_MAX;
  FixedText<95> site;  // where a call or a post is made, as "file name+0xoffset"

  bool operator==(const Match&) const = default;
};

// Which matches fire. Those up to `after` never do; `nth` and `every` count from there on.
struct Selector {
  uint64_t nth = 0;  // 0: any
  uint64_t after = 0;
  uint64_t every = 1;
  double probability = 1;
  uint64_t times = UINT64_MAX;
  bool per_run = false;

  bool operator==(const Selector&) const = default;
};

struct LinkChange {
  std::optional<uint8_t> speed;
  std::optional<uint8_t> width;
  std::optional<uint64_t> rate;

  bool operator==(const LinkChange&) const = default;
};

struct Rule {
  FixedText<95> name;    // may be empty
  FixedText<159> place;  // "file:line", for messages
  bool optional = false;
  bool also = false;  // it fires beside the rule that wins a match

  Point on = Point::wr;
  Duration at{};  // of a time rule: since a device was first opened, or since arming if later
  std::optional<Duration> period;  // after which it fires again, up to selector.times in all
  Match match;  // a time rule acts on all that match.party and match.qp_types pick
  Selector selector;

  Action action = Action::fail;
  ibv_wc_status status = IBV_WC_GENERAL_ERR;
  int error_number = 0;
  std::optional<Duration> duration;  // none: until undone; for `hold`, 50 ms
  bool silent = false;
  HoldUntil until = HoldUntil::arm;
  uint32_t polls = 1;
  ibv_event_type event = IBV_EVENT_QP_FATAL;
  uint32_t cm_event = 0;        // an rdma_cm_event_type
  uint32_t reject_reason = 28;  // consumer reject
  uint32_t port = 0;            // 0: all of the device's
  Party from;
  Party to;
  bool one_way = false;
  LinkChange link;
  std::optional<InterfaceAddress> address;  // none: all that the port has, or has lost

  bool operator==(const Rule&) const = default;
};

}  // namespace sv::sim
