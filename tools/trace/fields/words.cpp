#include "tools/trace/fields/words.h"

#include <rdma/rdma_cma.h>

#include <array>
#include <cstring>

#include "sim/config/names.h"
#include "sim/config/opcodes.h"
#include "sim/config/rule.h"
#include "sim/fabric/counters.h"

namespace sv::tools::words {
namespace {

using Names = std::vector<std::string_view>;

template <class Enum>
Word word(std::string_view text, Enum value) {
  return {text, static_cast<uint32_t>(value)};
}

template <class Table>
Names names_in(const Table& table) {
  Names names;
  for (const auto& row : table) names.push_back(row.name);
  return names;
}

std::vector<Word> words_in(const auto& table) {
  std::vector<Word> words;
  words.reserve(std::size(table));
  for (const auto& row : table) words.push_back({row.name, row.value});
  return words;
}

std::vector<Word> errno_words() {
  std::vector<Word> words;
  for (int value = 1; value <= EHWPOISON; ++value) {
    if (const char* name = strerrorname_np(value)) words.push_back(word(name, value));
  }
  words.push_back(word("ENOTSUP", ENOTSUP));
  words.push_back(word("EWOULDBLOCK", EWOULDBLOCK));
  return words;
}

}  // namespace

#define SHADOWVERBS_VOCABULARY(function, ...)        \
  const Vocabulary& function() {                     \
    static const Vocabulary vocabulary{__VA_ARGS__}; \
    return vocabulary;                               \
  }

using hw::Opcode;
using sim::Verb;

SHADOWVERBS_VOCABULARY(opcodes, "opcode",
                       numbered(names_in(sim::kOpcodes),
                                {word("WRITE", Opcode::rdma_write), word("READ", Opcode::rdma_read),
                                 word("WRITE_WITH_IMM", Opcode::rdma_write_with_imm),
                                 word("COMP_SWAP", Opcode::compare_swap),
                                 word("FETCH_ADD", Opcode::fetch_add)}),
                       {"IBV_WR_", "IBV_WC_"})

SHADOWVERBS_VOCABULARY(verbs, "verb",
                       numbered(sim::kVerbNames,
                                {word("ibv_query_device_ex", Verb::ibv_query_device),
                                 word("ibv_reg_mr_iova", Verb::ibv_reg_mr),
                                 word("ibv_reg_mr_iova2", Verb::ibv_reg_mr),
                                 word("ibv_create_cq_ex", Verb::ibv_create_cq),
                                 word("ibv_create_srq_ex", Verb::ibv_create_srq),
                                 word("ibv_create_qp_ex", Verb::ibv_create_qp)}),
                       {"ibv_", "rdma_"})

SHADOWVERBS_VOCABULARY(qp_types, "QP type", numbered(sim::kQpTypeNames), {"IBV_QPT_"})

SHADOWVERBS_VOCABULARY(packet_kinds, "packet kind",
                       numbered(Names{"data", "ack", "nak", "read_response"}))

SHADOWVERBS_VOCABULARY(cm_messages, "connection message",
                       numbered(Names{"addr", "route", "req", "rep", "rtu", "rej", "dreq", "drep",
                                      "sidr_req", "sidr_rep", "join"}))

SHADOWVERBS_VOCABULARY(directions, "direction",
                       numbered(Names{"out", "in"},
                                {word("tx", sim::Direction::out), word("rx", sim::Direction::in)}))

SHADOWVERBS_VOCABULARY(queues, "queue",
                       numbered(Names{"send", "recv"}, {word("receive", sim::Queue::recv)}))

SHADOWVERBS_VOCABULARY(scopes, "scope", numbered(Names{"qp", "run"}))

SHADOWVERBS_VOCABULARY(beginnings, "beginning", numbered(Names{"start", "arming"}))

SHADOWVERBS_VOCABULARY(lane_speeds, "speed", words_in(sim::kLaneSpeeds))

SHADOWVERBS_VOCABULARY(link_widths, "width", words_in(sim::kLinkWidths))

SHADOWVERBS_VOCABULARY(rail_wirings, "wiring", numbered(Names{"separate", "routed"}))

SHADOWVERBS_VOCABULARY(host_networks, "network",
                       numbered(Names{"auto", "namespaces", "loopback", "own"}))

SHADOWVERBS_VOCABULARY(moments, "moment",
                       numbered(Names{"arm", "receive", "polls"},
                                {word("recv", sim::HoldUntil::receive)}))

SHADOWVERBS_VOCABULARY(statuses, "status", numbered(sim::kStatusNames), {"IBV_WC_"})

SHADOWVERBS_VOCABULARY(errnos, "errno", errno_words())

SHADOWVERBS_VOCABULARY(async_events, "async event", numbered(sim::kEventNames), {"IBV_EVENT_"})

SHADOWVERBS_VOCABULARY(cm_events, "CM event",
                       {word("ADDR_ERROR", RDMA_CM_EVENT_ADDR_ERROR),
                        word("ROUTE_ERROR", RDMA_CM_EVENT_ROUTE_ERROR),
                        word("CONNECT_ERROR", RDMA_CM_EVENT_CONNECT_ERROR),
                        word("UNREACHABLE", RDMA_CM_EVENT_UNREACHABLE),
                        word("MULTICAST_ERROR", RDMA_CM_EVENT_MULTICAST_ERROR),
                        word("REJECTED", RDMA_CM_EVENT_REJECTED),
                        word("DISCONNECTED", RDMA_CM_EVENT_DISCONNECTED),
                        word("ADDR_CHANGE", RDMA_CM_EVENT_ADDR_CHANGE),
                        word("DEVICE_REMOVAL", RDMA_CM_EVENT_DEVICE_REMOVAL)},
                       {"RDMA_CM_EVENT_"})

SHADOWVERBS_VOCABULARY(link_layers, "link layer", numbered(Names{"infiniband", "ethernet"}),
                       {"IBV_LINK_LAYER_"})

SHADOWVERBS_VOCABULARY(transports, "transport", numbered(Names{"infiniband", "iwarp"}))

SHADOWVERBS_VOCABULARY(gid_slots, "GID",
                       numbered(Names{"link_local", "ipv4", "ipv6", "link_local_v1", "ipv4_v1",
                                      "ipv6_v1", "empty"}))

SHADOWVERBS_VOCABULARY(error_fields, "filling",
                       numbered(Names{"zero", "unwritten", "opcode", "misleading"}))

SHADOWVERBS_VOCABULARY(qp_states, "QP state", numbered(sim::kStateNames), {"IBV_QPS_"})

SHADOWVERBS_VOCABULARY(port_states, "port state",
                       {word("DOWN", IBV_PORT_DOWN), word("ACTIVE", IBV_PORT_ACTIVE)},
                       {"IBV_PORT_"})

SHADOWVERBS_VOCABULARY(completion_opcodes, "completion opcode",
                       {word("SEND", IBV_WC_SEND), word("RDMA_WRITE", IBV_WC_RDMA_WRITE),
                        word("RDMA_READ", IBV_WC_RDMA_READ), word("COMP_SWAP", IBV_WC_COMP_SWAP),
                        word("FETCH_ADD", IBV_WC_FETCH_ADD), word("BIND_MW", IBV_WC_BIND_MW),
                        word("LOCAL_INV", IBV_WC_LOCAL_INV), word("RECV", IBV_WC_RECV),
                        word("RECV_RDMA_WITH_IMM", IBV_WC_RECV_RDMA_WITH_IMM)},
                       {"IBV_WC_"})

SHADOWVERBS_VOCABULARY(rights, "access right",
                       numbered(Names{"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC",
                                      "MW_BIND"}),
                       {"IBV_ACCESS_"})

SHADOWVERBS_VOCABULARY(orders, "order", numbered(Names{"exact", "per_qp", "any"}))

SHADOWVERBS_VOCABULARY(counters, "counter", numbered(names_in(sim::kCounters)))

}  // namespace sv::tools::words
