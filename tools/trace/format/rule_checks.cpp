// Which rules are impossible, and why.
#include <rdma/rdma_cma.h>

#include <algorithm>

#include "sim/config/opcodes.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/format/rules.h"

namespace sv::tools {
namespace {

using json::in_quotes;
using json::Member;
using json::Node;
using sim::Action;
using sim::Point;
using sim::Rule;

// Values of one enumeration, as bits.
using Set = uint64_t;
constexpr Set kAll = ~Set{0};

template <class... Values>
constexpr Set set(Values... values) {
  return ((Set{1} << static_cast<unsigned>(values)) | ...);
}

template <size_t Size>
Set matched(const std::bitset<Size>& bits) {
  return bits.none() ? kAll : bits.to_ullong();
}

std::string listed(Set values, const Vocabulary& vocabulary) {
  std::vector<std::string_view> names = vocabulary.names();
  std::erase_if(names,
                [&](auto name) { return (values & set(vocabulary.find(name).value_or(0))) == 0; });
  return one_of(names);
}

constexpr Set kWr = set(Point::wr);
constexpr Set kRecv = set(Point::recv);
constexpr Set kPacket = set(Point::packet);
constexpr Set kCqe = set(Point::cqe);
constexpr Set kCall = set(Point::call);
constexpr Set kCm = set(Point::cm);
constexpr Set kTime = set(Point::time);

Set points_of(Action action) {
  switch (action) {
    case Action::fail:
      return kWr | kRecv | kPacket | kCm;
    case Action::set_errno:
    case Action::delay_return:
    case Action::interrupt:
    case Action::kill:
      return kCall;
    case Action::drop:
      return kPacket | kCm;
    case Action::delay:
      return ~kTime;
    case Action::duplicate:
      return kPacket | kCqe | kCm;
    case Action::reorder:
    case Action::corrupt:
      return kPacket;
    case Action::rnr:
      return kRecv;
    case Action::hold:
    case Action::stale:
      return kCqe;
    case Action::reject:
      return kCm;
    case Action::disconnect:
      return kCm | kTime;
    default:
      return kAll;
  }
}

struct KeyUse {
  std::string_view key;
  Set points;
  Set actions = kAll;
};

constexpr Set kOfWork = kWr | kRecv | kPacket | kCqe | kCall;
constexpr Set kGeneral = ~(set(Action::qp_error) - 1);
constexpr Set kOfPort = set(Action::port_down, Action::port_up, Action::async_event,
                            Action::link_change, Action::address_remove, Action::address_add);
constexpr Set kLasting =
    set(Action::delay, Action::delay_return, Action::interrupt, Action::hold, Action::port_down,
        Action::partition, Action::host_down, Action::device_reset, Action::device_remove,
        Action::host_crash, Action::host_freeze, Action::link_change, Action::address_remove);

// A key that is not here applies everywhere.
constexpr auto kKeyUses = std::to_array<KeyUse>({
    {"qp", ~kCm},
    {"qp_since", ~kCm},
    {"qp_type", ~kCm},
    {"qp_state", kCall},
    {"opcode", kOfWork},
    {"verb", kCall},
    {"kind", kPacket},
    {"packet_kind", kPacket},
    {"message", kCm},
    {"direction", kPacket | kCm},
    {"signaled", kWr | kPacket | kCall},
    {"wr_id", kWr | kPacket | kCall},
    {"length", kOfWork},
    {"min_length", kOfWork},
    {"max_length", kOfWork},
    {"site", kWr | kCall},
    {"at", kTime},
    {"period", kTime},
    {"nth", ~kTime},
    {"after", ~kTime},
    {"every", ~kTime},
    {"probability", ~kTime},
    {"times", ~kTime},
    {"per", ~kTime},
    {"also", ~kTime, kGeneral},
    {"status", kWr | kRecv | kPacket, set(Action::fail)},
    {"errno", kAll, set(Action::set_errno)},
    {"event", kAll, set(Action::fail, Action::async_event, Action::cm_event)},
    {"for", kAll, kLasting},
    {"duration", kAll, kLasting},
    {"silent", kAll, set(Action::corrupt)},
    {"until", kAll, set(Action::hold)},
    {"polls", kAll, set(Action::hold)},
    {"reason", kAll, set(Action::reject)},
    {"port", kAll, kOfPort},
    {"address", kAll, set(Action::address_remove, Action::address_add)},
    {"speed", kAll, set(Action::link_change)},
    {"width", kAll, set(Action::link_change)},
    {"rate", kAll, set(Action::link_change)},
    {"from", kAll, set(Action::partition)},
    {"to", kAll, set(Action::partition)},
    {"one_way", kAll, set(Action::partition)},
});

// Empty if the key applies; otherwise what it would take.
std::string objection(std::string_view key, const Rule& rule) {
  const std::string spelling = json::folded(key);
  if (spelling == "queue" && rule.on != Point::cqe && rule.action != Action::cq_overrun) {
    return R"("on": cqe, or "do": cq_overrun)";
  }
  if (spelling == "event" && rule.action == Action::fail && rule.on != Point::cm)
    return R"("on": cm)";
  if (spelling == "times" && rule.period) return "";
  for (const KeyUse& use : kKeyUses) {
    if (json::folded(use.key) != spelling) continue;
    if ((use.actions & set(rule.action)) == 0)
      return "\"do\": " + listed(use.actions, words::actions());
    if ((use.points & set(rule.on)) == 0) return "\"on\": " + listed(use.points, words::points());
  }
  return "";
}

constexpr Set kReliable = set(IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV);
constexpr Set kRefusals = set(IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR);
constexpr Set kRemoteStatuses = kRefusals | set(IBV_WC_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR);
constexpr Set kCommonStatuses = set(IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR, IBV_WC_LOC_PROT_ERR,
                                    IBV_WC_FATAL_ERR, IBV_WC_GENERAL_ERR, IBV_WC_WR_FLUSH_ERR);
constexpr Set kSendStatuses = kCommonStatuses | kRemoteStatuses |
                              set(IBV_WC_MW_BIND_ERR, IBV_WC_BAD_RESP_ERR, IBV_WC_RESP_TIMEOUT_ERR);
constexpr Set kReceiveStatuses =
    kCommonStatuses | set(IBV_WC_LOC_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR);

class Checker {
 public:
  Checker(const Node& node, const Rule& rule, const sim::FabricConfig& config)
      : node_(node), rule_(rule), config_(config) {
    if (const Member* match = node.find("match")) match_ = &match->value;
  }

  void run() const {
    check_point();
    check_keys(node_);
    if (match_ != nullptr) check_keys(*match_);
    check_arguments();
    check_status();
    check_cm_event();
    check_selector();
    check_lengths();
    check_traffic();
    check_verbs();
    check_port();
    check_cluster();
  }

 private:
  const Member* find(std::string_view key) const {
    const Member* member = node_.find(key);
    return member == nullptr && match_ != nullptr ? match_->find(key) : member;
  }

  [[noreturn]] void reject(std::string_view key, const std::string& cause) const {
    const Member* member = find(key);
    (member != nullptr ? member->value : node_).reject("impossible rule: " + cause);
  }

  std::string action() const {
    return in_quotes(words::actions().name(static_cast<uint32_t>(rule_.action)));
  }
  std::string point() const {
    return in_quotes(words::points().name(static_cast<uint32_t>(rule_.on)));
  }

  void check_point() const {
    if (is_possible(rule_.action, rule_.on)) return;
    Set possible = 0;
    for (const Word& word : words::actions().words) {
      if (is_possible(static_cast<Action>(word.value), rule_.on)) possible |= set(word.value);
    }
    reject("do", action() + " needs \"on\": " + listed(points_of(rule_.action), words::points()) +
                     ". On " + point() + ", \"do\" can be " + listed(possible, words::actions()));
  }

  void check_keys(const Node& object) const {
    for (const Member& member : object.members) {
      // In a match, a port is a condition like any other.
      if (&object == match_ && json::folded(member.key) == "port") continue;
      const std::string needed = objection(member.key, rule_);
      if (needed.empty() || member.value.is(Node::Kind::null)) continue;
      member.reject("impossible rule: " + in_quotes(member.key) + " means nothing for " + action() +
                    " on " + point() + "; it needs " + needed);
    }
  }

  void check_arguments() const {
    const auto need = [&](std::string_view key, bool given, const std::string& example) {
      if (given) return;
      reject("do", action() + " needs the key " + in_quotes(key) + ", as in " + in_quotes(key) +
                       ": " + in_quotes(example));
    };
    const bool has_event = find("event") != nullptr;
    if (rule_.action == Action::fail && rule_.on == Point::cm)
      need("event", has_event, "UNREACHABLE");
    if (key_applies("status", rule_)) need("status", find("status") != nullptr, "LOC_PROT_ERR");
    if (rule_.action == Action::set_errno) need("errno", rule_.error_number != 0, "ENOMEM");
    if (rule_.action == Action::delay || rule_.action == Action::delay_return)
      need("for", rule_.duration.has_value(), "10ms");
    if (rule_.action == Action::async_event) need("event", has_event, "LID_CHANGE");
    if (rule_.action == Action::cm_event) need("event", has_event, "DEVICE_REMOVAL");
    if (find("polls") != nullptr && rule_.until != sim::HoldUntil::polls) {
      reject("polls", R"("polls" needs "until": "polls")");
    }
  }

  void check_status() const {
    if (!key_applies("status", rule_)) return;
    const auto [possible, what] = rule_.on == Point::wr ? std::pair(kSendStatuses, "fails a send")
                                  : rule_.on == Point::recv
                                      ? std::pair(kReceiveStatuses, "fails a receive")
                                      : std::pair(kRefusals, "refuses a request");
    if (rule_.on == Point::packet &&
        (rule_.match.direction != sim::Direction::in ||
         (matched(rule_.match.packet_kinds) & set(sim::PacketKind::data)) == 0)) {
      reject(
          "do",
          R"("fail" on "packet" refuses a request, so it needs "direction": "in" and data packets)");
    }
    if ((possible & set(rule_.status)) != 0) return;
    reject("status", "no device " + std::string(what) + " with " +
                         std::string(words::statuses().name(rule_.status)) + "; it can be " +
                         listed(possible, words::statuses()));
  }

  void check_cm_event() const {
    using enum sim::CmMessage;
    constexpr Set kOfDevice = set(RDMA_CM_EVENT_ADDR_CHANGE, RDMA_CM_EVENT_DEVICE_REMOVAL);
    const Set messages = matched(rule_.match.cm_messages);
    if (rule_.action == Action::cm_event && (kOfDevice & set(rule_.cm_event)) == 0) {
      reject("event",
             R"("cm_event" raises ADDR_CHANGE or DEVICE_REMOVAL; the others need "fail" on "cm")");
    }
    if (rule_.action == Action::fail && rule_.on == Point::cm &&
        (kOfDevice & set(rule_.cm_event)) != 0) {
      reject("event", R"(this event ends no step; it needs "do": "cm_event")");
    }
    if (rule_.action == Action::fail && rule_.on == Point::cm) {
      const Set possible = rule_.cm_event == RDMA_CM_EVENT_ADDR_ERROR    ? set(addr)
                           : rule_.cm_event == RDMA_CM_EVENT_ROUTE_ERROR ? set(route)
                           : rule_.cm_event == RDMA_CM_EVENT_MULTICAST_ERROR
                               ? set(join)
                               : ~set(addr, route, join);
      if ((messages & possible) == 0) {
        reject("event", "this event needs the message " + listed(possible, words::cm_messages()));
      }
    }
    if (rule_.action == Action::reject && (messages & set(req, rep, sidr_req)) == 0) {
      reject("message", "only req, rep and sidr_req can be rejected");
    }
    if (needs_a_message(rule_) && (messages & set(addr, route, join)) != 0) {
      reject("message",
             "addr, route and join send the peer nothing that could be duplicated, received or "
             "followed by a disconnect");
    }
  }

  void check_selector() const {
    const sim::Selector& selector = rule_.selector;
    for (const sim::Party* party : {&rule_.match.party, &rule_.from, &rule_.to}) {
      if (party->qp_since_arming && !party->qp) reject("qp_since", R"("qp_since" needs "qp")");
    }
    if (selector.nth != 0 && selector.every != 1) {
      reject("every", R"("nth" fires once and "every" again and again; use "after" with "every")");
    }
    if (selector.probability == 0 && !rule_.optional) {
      reject("probability",
             R"(with probability 0 it never fires; add "optional": true if that is meant)");
    }
  }

  void check_lengths() const {
    if (find("length") != nullptr &&
        (find("min_length") != nullptr || find("max_length") != nullptr)) {
      reject("length", R"(give "length", or "min_length" and "max_length", not both)");
    }
    if (rule_.match.min_length > rule_.match.max_length) {
      reject(find("length") != nullptr ? "length" : "min_length",
             "the least length is above the greatest");
    }
  }

  // Some opcode and QP type that it matches must be able to bring it about.
  void check_traffic() const {
    using enum sim::PacketKind;
    const bool fails_wr = rule_.on == Point::wr && rule_.action == Action::fail;
    const bool remote = fails_wr && (kRemoteStatuses & set(rule_.status)) != 0;
    const Set kinds = matched(rule_.match.packet_kinds);
    Set types = matched(rule_.match.qp_types);
    const bool refuses =
        rule_.action == Action::rnr || (rule_.on == Point::packet && rule_.action == Action::fail);
    if (remote || (kinds & set(data)) == 0 || refuses) types &= kReliable;
    if (types == 0)
      reject("qp_type", "nothing comes back to a UD or UC sender; this needs RC or XRC");

    Set opcodes = matched(rule_.match.opcodes);
    const auto keep = [&](auto can, const std::string& otherwise) {
      for (size_t index = 0; index < sim::kOpcodes.size(); ++index) {
        if (!can(sim::kOpcodes[index])) opcodes &= ~set(index);
      }
      if ((opcodes & (set(sim::kOpcodes.size()) - 1)) == 0) reject("opcode", otherwise);
    };
    using Info = const sim::OpcodeInfo&;
    keep(
        [&](Info opcode) {
          return (types & kReliable) != 0 || ((types & set(IBV_QPT_UC)) != 0 && opcode.on_uc) ||
                 ((types & set(IBV_QPT_UD)) != 0 && opcode.on_ud);
        },
        "this QP type does not have this opcode");
    const bool exhausts_rnr = fails_wr && rule_.status == IBV_WC_RNR_RETRY_EXC_ERR;
    if (exhausts_rnr || rule_.on == Point::recv ||
        (rule_.on == Point::cqe && rule_.match.queue == sim::Queue::recv)) {
      keep([](Info opcode) { return opcode.takes_receive; },
           "this opcode takes no receive; only SENDs and RDMA_WRITE_WITH_IMM do");
    }
    if (rule_.on == Point::packet || remote) {
      keep([](Info opcode) { return opcode.transfer != sim::Transfer::local; },
           "this opcode sends nothing to the peer");
    }
    if (kinds == set(read_response)) {
      keep([](Info opcode) { return opcode.fetches(); },
           "only READs and atomics get a read_response");
    }
  }

  void check_verbs() const {
    using enum sim::Verb;
    const auto& verbs = rule_.match.verbs;
    const auto has = [&](sim::Verb verb) {
      return verbs.none() || verbs[static_cast<size_t>(verb)];
    };
    if (!has(ibv_modify_qp) && find("qp_state") != nullptr) {
      reject("qp_state", R"("qp_state" needs the verb ibv_modify_qp)");
    }
    const bool sends = has(ibv_post_send) || has(ibv_bind_mw);
    const bool posts = sends || has(ibv_post_recv) || has(ibv_post_srq_recv);
    for (const std::string_view key : {"opcode", "signaled"}) {
      if (!sends && find(key) != nullptr)
        reject(key, in_quotes(key) + " needs the verb ibv_post_send");
    }
    for (const std::string_view key : {"wr_id", "length", "min_length", "max_length"}) {
      if (!posts && find(key) != nullptr)
        reject(key, in_quotes(key) + " needs a verb that posts WRs");
    }
  }

  void check_port() const {
    uint32_t most = 0;
    for (uint32_t index = 0; index < config_.device_count(); ++index) {
      if (!rule_.match.party.has_device(index)) continue;
      most = std::max(most, config_.devices[index].ports);
    }
    if (std::max(rule_.port, rule_.match.party.port) > most)
      reject("port", "the device's last port is " + std::to_string(most));
  }

  void check_cluster() const {
    constexpr auto kShortestPeriod = std::chrono::milliseconds(1);
    const sim::Party& party = rule_.match.party;
    if ((rule_.action == Action::host_crash || rule_.action == Action::host_freeze) &&
        config_.hosts.empty()) {
      reject("do", action() + R"( needs hosts: give the trace "hosts", or the run --hosts)");
    }
    if (rule_.action == Action::link_change && rule_.link == sim::LinkChange{}) {
      reject("do", R"("link_change" needs "speed", "width" or "rate")");
    }
    if (rule_.period && (*rule_.period < kShortestPeriod || rule_.duration >= rule_.period)) {
      reject("period", R"("period" must be 1ms at least, and longer than "for")");
    }
    if (rule_.on == Point::time && rule_.action >= Action::port_down &&
        rule_.action != Action::host_down && (party.peer_devices.any() || party.peer_port != 0)) {
      reject("peer",
             R"(a port has no one peer; to cut a path, use "partition" with "from" and "to")");
    }
  }

  const Node& node_;
  const Rule& rule_;
  const sim::FabricConfig& config_;
  const Node* match_ = nullptr;
};

}  // namespace

bool is_possible(Action action, Point point) { return (points_of(action) & set(point)) != 0; }

bool key_applies(std::string_view key, const Rule& rule) { return objection(key, rule).empty(); }

bool needs_a_message(const Rule& rule) {
  return rule.on == Point::cm &&
         (rule.action == Action::duplicate || rule.action == Action::disconnect ||
          rule.match.direction == sim::Direction::in);
}

void check_rule(const Node& node, const Rule& rule, const sim::FabricConfig& config) {
  Checker(node, rule, config).run();
}

}  // namespace sv::tools
