// The steps of a scenario. Objects go by name, and each kind has names of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sim/config/rule.h"
#include "sim/fabric/counters.h"

namespace sv::tools {

struct Step;

namespace step {

inline constexpr uint32_t kRemoteRights =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr uint32_t kDefaultQkey = 0x11111111;
inline constexpr uint32_t kDefaultRegionSize = 65536;
inline constexpr sim::Duration kDefaultPatience = std::chrono::seconds(5);

// Where an object lives. A protection domain is made when it is first named.
struct Home {
  uint32_t device = 0;
  std::string pd;
};

struct RegMr {
  std::string name;
  Home home;
  uint32_t size = kDefaultRegionSize;
  uint32_t access = IBV_ACCESS_LOCAL_WRITE | kRemoteRights;
};

struct AllocMw {
  std::string name;
  Home home;
};

struct CreateCq {
  std::string name;
  uint32_t device = 0;
  uint32_t size = 256;
  uint32_t vector = 0;
};

// It comes with a region of the same name.
struct CreateSrq {
  std::string name;
  Home home;
  uint32_t size = 16;
  uint32_t limit = 0;
};

struct QpShape {
  ibv_qp_type type = IBV_QPT_RC;
  std::string send_cq;  // empty: a new one, "NAME.send"
  std::string recv_cq;  // empty: a new one, "NAME.recv"
  std::string srq;
  uint32_t max_send_wr = 16;
  uint32_t max_recv_wr = 16;
  uint32_t max_sge = 4;
  uint32_t max_inline_data = 64;
  bool signal_all = false;
};

// It comes with a region of the same name.
struct CreateQp {
  std::string name;
  Home home;
  QpShape shape;
};

struct Connection {
  uint32_t port = 1;
  ibv_mtu mtu = IBV_MTU_1024;
  uint32_t psn = 0;
  uint32_t timeout = 14;
  uint32_t retry_cnt = 6;
  uint32_t rnr_retry = 7;
  uint32_t min_rnr_timer = 12;
  uint32_t max_rd_atomic = 4;
  uint32_t access = kRemoteRights;
  uint32_t qkey = kDefaultQkey;
};

// Takes one QP from the state that it is in up to `state`.
struct Connect {
  std::string qp;
  std::string to;
  ibv_qp_state state = IBV_QPS_RTS;
  Connection connection;
};

// Makes two QPs and connects each to the other.
struct Pair {
  std::vector<std::string> qps{"a", "b"};
  std::vector<uint32_t> devices{0, 0};
  QpShape shape;
  Connection connection;
};

struct ModifyQp {
  std::string qp;
  ibv_qp_state state = IBV_QPS_ERR;
};

// Exactly one is named.
struct Destroy {
  std::string qp;
  std::string cq;
  std::string srq;
  std::string mr;
};

// What sends and receives share. With `count`, each copy has the next wr_id and the next bytes.
struct Work {
  uint64_t wr_id = 0;
  uint32_t count = 1;
  std::string mr;  // empty: the queue's own
  uint32_t offset = 0;
  std::optional<uint32_t> length;  // none: 8 for an atomic, and otherwise 64
  uint32_t sges = 1;               // the bytes are cut into this many pieces
  bool bad_lkey = false;
};

struct SendWork {
  Work work;
  hw::Opcode opcode = hw::Opcode::send;
  bool signaled = true;
  bool inline_data = false;
  bool fence = false;
  bool solicited = false;
  uint32_t imm = 0;
  std::string to;         // empty: the QP that it is connected to
  std::string remote_mr;  // empty: the region of `to`
  uint32_t remote_offset = 0;
  bool bad_rkey = false;
  std::string mw;  // to bind, to invalidate, or to take the rkey from
  uint64_t compare = 0;
  uint64_t swap = 0;
  uint64_t add = 0;
  uint32_t qkey = kDefaultQkey;
};

struct PostSend {
  std::string qp;
  std::vector<SendWork> wrs;
  std::optional<uint64_t> bad_wr;
};

struct PostRecv {
  std::string qp;
  std::string srq;
  std::vector<Work> wrs;
  std::optional<uint64_t> bad_wr;
};

// What is left empty is not compared.
struct Completion {
  uint64_t wr_id = 0;
  uint32_t count = 1;
  ibv_wc_status status = IBV_WC_SUCCESS;
  std::optional<ibv_wc_opcode> opcode;
  std::optional<ibv_wc_opcode> opcode_not;
  std::optional<uint32_t> byte_len;
  std::optional<uint32_t> imm;
  std::optional<bool> grh;
  std::string qp;
  std::string src_qp;
};

enum class Order : uint8_t { exact, per_qp, any };

struct Poll {
  std::string cq;
  uint32_t budget = 16;
  std::vector<Completion> expect;
  Order order = Order::exact;
  bool more = false;  // take what is expected and leave the rest
  bool fails = false;
  sim::Duration within = kDefaultPatience;
};

struct ReqNotify {
  std::string cq;
  bool solicited = false;
};

struct ExpectCqEvents {
  std::string cq;
  uint32_t count = 1;
  sim::Duration within = kDefaultPatience;
};

struct AsyncEvent {
  ibv_event_type event = IBV_EVENT_QP_FATAL;
  std::string of;  // the QP, CQ or SRQ
};

struct ExpectAsyncEvents {
  uint32_t device = 0;
  std::vector<AsyncEvent> expect;
  sim::Duration within = kDefaultPatience;
};

struct ExpectState {
  std::string qp;
  ibv_qp_state state = IBV_QPS_RTS;
  sim::Duration within = kDefaultPatience;
};

struct ExpectPort {
  uint32_t device = 0;
  uint32_t port = 1;
  ibv_port_state state = IBV_PORT_ACTIVE;
  sim::Duration within = kDefaultPatience;
};

// Bytes of a region, and what they are: one byte throughout, a 64-bit word, or else what the
// region `from` held when it was made.
struct Bytes {
  std::string mr;
  uint32_t offset = 0;
  uint32_t length = 64;
  std::optional<uint32_t> byte;
  std::optional<uint64_t> value;
  std::string from;  // empty: `mr` itself
  std::optional<uint32_t> from_offset;
};

struct Write {
  Bytes bytes;
};

struct ExpectMemory {
  Bytes bytes;
  uint32_t flipped_bits = 0;
  sim::Duration within = kDefaultPatience;
};

struct ExpectCounter {
  uint32_t device = 0;
  sim::Counter counter{};
  uint64_t min = 0;
  uint64_t max = UINT64_MAX;
};

struct Advance {
  sim::Duration by{};
};

struct AddFault {
  sim::Rule rule;
};

struct RemoveFault {
  std::string name;
};

struct Repeat {
  uint32_t times = 1;
  std::vector<Step> steps;
};

using Action = std::variant<RegMr, AllocMw, CreateCq, CreateSrq, CreateQp, Connect, Pair, ModifyQp,
                            Destroy, PostSend, PostRecv, Poll, ReqNotify, ExpectCqEvents,
                            ExpectAsyncEvents, ExpectState, ExpectPort, Write, ExpectMemory,
                            ExpectCounter, Advance, AddFault, RemoveFault, Repeat>;

}  // namespace step

struct Step {
  step::Action action;
  int error_number = 0;  // what its call must fail with
  std::string place;     // "file:line"
};

}  // namespace sv::tools
