// A copy of what a fabric's live processes hold. It takes no lock, so a stopped process cannot
// block it, and the numbers of a busy queue may be a moment apart.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"

namespace sv::tools {

struct CqState {
  uint32_t ordinal;
  uint32_t capacity;
  bool has_channel;
  bool armed;
  bool overrun;
};

// A WR holds its slot while it is `pending` in the device, and then until a poll frees it.
struct QueueState {
  uint32_t capacity;
  uint32_t pending;
  uint32_t unpolled;
  uint32_t posted;  // in all, modulo 2^32
  bool shared;
  std::optional<CqState> cq;
};

struct QpState {
  uint32_t ordinal;
  uint32_t qpn;
  uint32_t peer_qpn;
  std::string_view type;
  std::string_view state;
  std::string device;
  uint32_t port;
  QueueState send;
  std::optional<QueueState> receive;
  sim::Waiting waiting;
  sim::DropReason drop_reason;
  uint64_t bytes_sent;
  uint64_t bytes_received;
};

struct ProcessState {
  uint32_t order;
  int32_t pid;
  std::string program;
  std::string rank;
  std::string host;
  std::string_view asleep_in;  // a verb, or empty
  std::array<uint32_t, sim::kResourceCount> objects;
  std::vector<QpState> qps;
};

// In order of first use, each with its QPs in order of creation.
std::vector<ProcessState> take_snapshot(const sim::Fabric& fabric);

}  // namespace sv::tools
