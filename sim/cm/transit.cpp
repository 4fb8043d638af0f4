#include "sim/cm/transit.h"

#include "sim/cm/faults.h"
#include "sim/fabric/wire.h"
#include "sim/log/event_log.h"
#include "sim/os/hash.h"

namespace sv::sim::cm {
namespace {

// Long enough for the program at either end to act first.
constexpr Duration kLongestHold = std::chrono::milliseconds(2);

std::optional<CmMessage> step_of(const Message& message) {
  const Kind kind = message.kind == Kind::gone ? message.stands_for : message.kind;
  if (kind < Kind::req || kind > Kind::sidr_rep) return std::nullopt;
  return static_cast<CmMessage>(kind);
}

// Shared memory can be scribbled on.
bool is_sound(const Fabric& fabric, const Message& message) {
  const auto exists = [&](PortId port) {
    return port.device < fabric.config().device_count() &&
           port.number - 1U < fabric.device(port.device).ports;
  };
  return exists(message.route.local.port) && exists(message.route.remote.port) &&
         message.source.family <= Family::ib && message.destination.family <= Family::ib &&
         failure_of({.cm_event = static_cast<uint32_t>(message.event)}, {}).event == message.event;
}

}  // namespace

DropReason Transit::send(Message message) {
  const Fabric& fabric = process_.fabric();
  if (const Duration delay = scheduled_delay(message); delay != Duration{}) {
    message.not_before = fabric.now() + delay;
  }
  const DropReason silence =
      survives_rules(message, Direction::out)
          ? obstacle_between(fabric, message.from.identity, message.to.identity)
          : DropReason::injected;
  log(message, silence);
  if (silence != DropReason::none) return silence;
  if (message.to.process && fabric.is_alive(message.to.process)) {
    post(message);
    return DropReason::none;
  }

  // The host is still there, and answers as its kernel would.
  if (!is_request(message.kind) && message.kind != Kind::dreq) return DropReason::peer_dead;
  Message answer =
      is_request(message.kind) ? message.refusal(Cause::no_listener) : message.answer(Kind::drep);
  answer.not_before = message.not_before;
  return message.from.process == process_.id() ? send(answer) : DropReason::peer_dead;
}

bool Transit::survives_rules(Message& message, Direction direction) {
  const auto step = step_of(message);
  if (!step) return true;
  End party = direction == Direction::out ? message.from : message.to;
  if (party.process && party.process == port_owner(process_.fabric())) return true;
  party.identity.peer = (direction == Direction::out ? message.to : message.from).identity.port;
  const Firing rule = ask_rules(process_, *step, direction, party);
  if (!rule) return true;
  switch (rule->action) {
    case Action::drop:
      return false;
    case Action::delay:
      message.not_before = std::max(message.not_before, process_.fabric().now()) +
                           rule->duration.value_or(Duration{});
      return true;
    case Action::duplicate:
      ++message.duplicates;
      return true;
    case Action::disconnect:
      message.then_disconnect = 1;
      return true;
    case Action::reject: {
      if (!is_request(message.kind) && message.kind != Kind::rep) return true;
      Message refusal = message.refusal(Cause::rule);
      if (refusal.kind == Kind::rej) refusal.status = static_cast<int32_t>(rule->reject_reason);
      replace(message, refusal);
      return false;
    }
    case Action::fail: {
      const Failure failure = failure_of(*rule, EventType::connect_error);
      Message verdict = message.answer(Kind::failure, failure.status);
      verdict.event = failure.event;
      replace(message, verdict);
      return false;
    }
    default:
      return true;
  }
}

// The verdict goes to each end that knows of the connection, and no rule touches it.
void Transit::replace(const Message& message, Message verdict) {
  post(verdict);
  if (is_request(message.kind)) return;
  std::swap(verdict.from, verdict.to);
  post(verdict);
}

void Transit::post(const Message& message) {
  mailbox_.post(message.to.process, std::max(message.not_before, process_.fabric().now()), message);
}

bool Transit::has_left_unread(ProcessId receiver, Time since) const {
  const Fabric& fabric = process_.fabric();
  return receiver && receiver != process_.id() && fabric.is_alive(receiver) &&
         net::first_uncollected(fabric, receiver, net::Channel::gsi) <= since;
}

Duration Transit::scheduled_delay(const Message& message) {
  const FabricConfig& config = process_.fabric().config();
  if (config.virtual_clock) return {};
  const bool is_slow =
      process_.fabric().behaviour(message.from.identity.port.device).slow_connection_manager;
  if (is_slow || config.schedule == Schedule::lazy) return kLongestHold;
  if (config.schedule == Schedule::eager) return {};
  const double draw = fraction(mix(config.seed, process_.record().order, ++sent_));
  return std::chrono::duration_cast<Duration>(kLongestHold * std::max(2 * draw - 1, 0.0));
}

void Transit::log(const Message& message, DropReason silence) {
  const auto step = step_of(message);
  if (!step) return;
  const Identity& from = message.from.identity;
  const Identity& to = message.to.identity;
  Event event{.kind = EventKind::cm,
              .code = static_cast<uint8_t>(*step),
              .qp_type = from.qp_type,
              .subject = {from.process, from.qp},
              .peer = {to.process, to.qp},
              .qpn = message.from.qpn,
              .peer_qpn = message.to.qpn,
              .port = from.port,
              .peer_port = to.port,
              .psn = message.first_psn,
              .length = message.parameters.private_size,
              .count = static_cast<uint32_t>(message.status)};
  std::memcpy(event.payload.data(), message.parameters.private_data.data(), event.payload.size());
  log_event(process_.fabric(), event);
  if (silence == DropReason::none) return;
  event.kind = EventKind::dropped;
  event.code = static_cast<uint8_t>(silence);
  log_event(process_.fabric(), event);
}

bool Transit::collect() {
  mailbox_.flush();
  auto letters = mailbox_.collect();
  for (auto& [due, message] : letters) {
    if (!is_sound(process_.fabric(), message)) continue;
    if (message.cause == Cause::rule || survives_rules(message, Direction::in)) hold(message);
  }
  return !letters.empty();
}

void Transit::hold(const Message& message) {
  Queue& queue = queues_[message.from.key()];
  queue.last_due = std::max({queue.last_due, message.not_before, process_.fabric().now()});
  for (uint32_t copy = 0; copy <= message.duplicates; ++copy) {
    held_.emplace(queue.last_due, message);
    ++queue.length;
  }
}

std::optional<Message> Transit::take_due(Time now) {
  if (held_.empty() || next_deadline() > now) return std::nullopt;
  const Message message = held_.extract(held_.begin()).mapped();
  if (--queues_[message.from.key()].length == 0) queues_.erase(message.from.key());
  return message;
}

}  // namespace sv::sim::cm
