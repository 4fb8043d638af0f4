// The keys of a rule.
#include "tools/trace/format/rules.h"

#include <rdma/rdma_cma.h>

#include "tools/trace/fields/slots.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/format/addresses.h"
#include "tools/trace/format/parties.h"

namespace sv::tools {
namespace {

using json::Node;
using sim::Action;
using sim::Rule;

Slot length_slot(sim::Match& match) {
  const Slot exact = slot::whole(match.min_length, 0, UINT64_MAX);
  const Slot range =
      slot::object({{"min", exact, "The least length."},
                    {"max", slot::whole(match.max_length, 0, UINT64_MAX), "The greatest length."}},
                   "a range");
  return {[=, &match](const Node& node) {
            (node.is_scalar() ? exact : range).read(node);
            if (node.is_scalar()) match.max_length = match.min_length;
          },
          [] { return Node{}; },
          [=](Definitions& parts) {
            return any_of({exact.schema(parts), range.schema(parts)});
          }};
}

Fields match_fields(sim::Match& match, const Context& context) {
  return party_fields(match.party, context.config) +
         Fields{
             {"qp_type", slot::word_set(match.qp_types, words::qp_types()), "The QP's type."},
             {"opcode", slot::word_set(match.opcodes, words::opcodes()), "The WR's opcode."},
             {"verb", slot::word_set(match.verbs, words::verbs()), "The function that is called."},
             {"qp_state", slot::word_set(match.qp_states, words::qp_states()),
              "The state in which ibv_modify_qp is to leave the QP."},
             {"kind", slot::word_set(match.packet_kinds, words::packet_kinds()),
              "What the packet carries.", Need::optional, "packet_kind"},
             {"message", slot::word_set(match.cm_messages, words::cm_messages()),
              "The connection message, or the step of resolving."},
             {"direction", slot::word(match.direction, words::directions()),
              "Whether device, process and qp name the sender (out) or the receiver (in)."},
             {"queue", slot::word(match.queue, words::queues()), "The queue that a CQE is for."},
             {"signaled", slot::flag(match.signaled), "Whether the WR asks for a completion."},
             {"wr_id", slot::whole(match.wr_id, 0, UINT64_MAX), "The WR's id."},
             {"length", length_slot(match), "The length in bytes: a number, or min and max."},
             {"min_length", slot::whole(match.min_length, 0, UINT64_MAX), "The least length."},
             {"max_length", slot::whole(match.max_length, 0, UINT64_MAX), "The greatest length."},
             {"site", slot::text(match.site), "Where the call is made: FILE+0xOFFSET."},
         };
}

Fields selector_fields(sim::Selector& selector) {
  return {
      {"nth", slot::whole(selector.nth, 1, UINT64_MAX), "Fire at this match only, from 1."},
      {"after", slot::whole(selector.after, 0, UINT64_MAX), "Let this many matches pass first."},
      {"every", slot::whole(selector.every, 1, UINT64_MAX), "Fire at every Nth match."},
      {"probability", slot::real(selector.probability, 0, 1), "The chance of firing, 0 to 1."},
      {"times", slot::whole(selector.times, 1, UINT64_MAX), "Fire at most this often."},
      {"per", slot::word(selector.per_run, words::scopes()),
       "Count for each QP (each process for call and cm), or over the whole run."},
  };
}

// One key serves async events and the connection manager's.
Slot event_slot(Rule& rule) {
  const Slot async = slot::word(rule.event, words::async_events());
  const Slot cm = slot::word(rule.cm_event, words::cm_events());
  const auto is_cm = [&rule] {
    return rule.action == Action::cm_event || rule.action == Action::fail;
  };
  return {[=](const Node& node) { (is_cm() ? cm : async).read(node); },
          [=, &rule] {
            if (rule.action == Action::async_event) return async.write();
            return is_cm() && rule.cm_event != 0 ? cm.write() : Node{};
          },
          [=](Definitions& parts) {
            return any_of({async.schema(parts), cm.schema(parts)});
          }};
}

Fields action_fields(Rule& rule, const Context& context) {
  return {
      {"do", slot::word(rule.action, words::actions()), "It says what happens.", Need::required},
      {"status", slot::word(rule.status, words::statuses()), "For fail: the completion status."},
      {"errno", slot::error_number(rule.error_number), "For errno: what the call fails with."},
      {"event", event_slot(rule), "For async_event, cm_event, and fail on cm: the event."},
      {"for", slot::duration(rule.duration),
       "How long a delay, a hold, or what befalls a port, a device or a host lasts: a number with "
       "ns, us, ms, s, min or h. The last lasts until its rule is removed, if this is left out.",
       Need::optional, "duration"},
      {"silent", slot::flag(rule.silent), "For corrupt: deliver the damaged bytes."},
      {"until", slot::word(rule.until, words::moments()), "For hold: what releases the CQE."},
      {"polls", slot::whole(rule.polls, 1), "For hold: how many polls miss the CQE."},
      {"reason", slot::whole(rule.reject_reason, 1, UINT16_MAX), "For reject: the reject code."},
      {"port", slot::whole(rule.port, 1, sim::kMaxPorts), "The port; all, if left out."},
      {"from", side_slot(rule.from, context.config),
       "For partition: one side; everyone, if left out."},
      {"to", side_slot(rule.to, context.config),
       "For partition: the other side; everyone, if left out."},
      {"one_way", slot::flag(rule.one_way),
       "For partition: cut only what goes from `from` to `to`."},
      {"address", address_slot(rule.address),
       "For address_remove and address_add: which; all, if left out."},
  };
}

Fields rule_fields(Rule& rule, const Context& context) {
  return Fields{
             {"name", slot::text(rule.name), "A label for reports, and for removing the rule."},
             {"on", slot::word(rule.on, words::points()), "It says where the rule attaches.",
              Need::required},
             {"at", slot::duration(rule.at), "For time: how long after a device is first opened."},
             {"period", slot::duration(rule.period), "For time: how long until it fires again."},
             {"match", slot::object(match_fields(rule.match, context), "a match"),
              "Conditions, all of which must hold."},
         } +
         selector_fields(rule.selector) + action_fields(rule, context) +
         link_fields(rule.link.speed, rule.link.width, rule.link.rate) +
         Fields{{"also", slot::flag(rule.also),
                 "Fire beside whichever other rule wins the match. It suits the actions that suit "
                 "all points."},
                {"optional", slot::flag(rule.optional), "The run may pass though it never fires."}};
}

// Resolving passes the point first, so a rule that named no message would be spent on it.
std::vector<sim::CmMessage> usual_messages(const Rule& rule) {
  using Message = sim::CmMessage;
  if (rule.action == Action::reject) return {Message::req, Message::sidr_req};
  if (rule.action == Action::disconnect) return {Message::rtu};
  if (rule.action != Action::fail) {
    if (!needs_a_message(rule)) return {};
    return {Message::req,  Message::rep,  Message::rtu,      Message::rej,
            Message::dreq, Message::drep, Message::sidr_req, Message::sidr_rep};
  }
  switch (rule.cm_event) {
    case RDMA_CM_EVENT_ADDR_ERROR:
      return {Message::addr};
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return {Message::route};
    case RDMA_CM_EVENT_MULTICAST_ERROR:
      return {Message::join};
    case RDMA_CM_EVENT_CONNECT_ERROR:
      return {Message::rep};
    case RDMA_CM_EVENT_DISCONNECTED:
      return {Message::dreq};
    default:
      return {Message::req, Message::sidr_req};
  }
}

// The commonest mistake, which the nearest word would not explain.
void reject_misplaced(const Node& node, const Fields& strangers, const std::string& before,
                      const char* after) {
  for (const json::Member& member : node.members) {
    for (const Field& field : strangers) {
      if (field.key != "port" && json::folded(field.key) == json::folded(member.key))
        member.reject(before + json::in_quotes(member.key) + after);
    }
  }
}

void read_rule(const Node& node, Rule& rule, const Context& context) {
  const Fields fields = rule_fields(rule, context);
  reject_misplaced(node, match_fields(rule.match, context),
                   "in a rule: ", R"( belongs inside "match")");
  if (const json::Member* match = node.find("match")) {
    reject_misplaced(match->value, fields, "in a match: ", " belongs outside it, in a rule");
  }
  read_object(node, fields, "a rule");
  if (node.find("polls") != nullptr && node.find("until") == nullptr) {
    rule.until = sim::HoldUntil::polls;
  }
  if (rule.on == sim::Point::cm && rule.match.cm_messages.none()) {
    for (const sim::CmMessage message : usual_messages(rule))
      rule.match.cm_messages.set(static_cast<size_t>(message));
  }
  rule.place = std::string_view(context.place_of(node));
  check_rule(node, rule, context.config);
}

Node write_rule(Rule& rule, const Context& context) {
  Rule defaults;
  defaults.status = IBV_WC_SUCCESS;  // so that any status is written
  Node node = write_changes(rule_fields(rule, context), rule_fields(defaults, context));
  const auto is_idle = [&](const json::Member& member) { return !key_applies(member.key, rule); };
  std::erase_if(node.members, is_idle);
  for (json::Member& member : node.members) {
    if (member.key != "match") continue;
    std::erase_if(member.value.members,
                  [&](const json::Member& key) { return key.key != "port" && is_idle(key); });
  }
  return node;
}

}  // namespace

Slot rule_slot(Rule& rule, const Context& context) {
  return {[&](const Node& node) { read_rule(node, rule, context); },
          [&] { return write_rule(rule, context); },
          [&](Definitions& parts) {
            return parts.refer("rule",
                               [&] { return object_schema(rule_fields(rule, context), parts); });
          }};
}

}  // namespace sv::tools
