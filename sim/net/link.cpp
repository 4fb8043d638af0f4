#include "sim/net/link.h"

#include "sim/faults/rulebook.h"
#include "sim/net/orphans.h"
#include "sim/net/packet_rules.h"
#include "sim/net/switch_buffer.h"

namespace sv::sim::net {

Time Link::begin_waiting(Time now) {
  const Time next = std::min(outward_.begin_waiting(now), homeward_.begin_waiting(now));
  const auto deposit = [&](InFlight& packet) {
    if (!std::exchange(packet.is_deposited, true))
      packet.slot = deposit_request(process_, router_.sender(), packet);
  };
  auto& queue = outward_.queue;
  auto first_new = queue.end();
  while (first_new != queue.begin() && !std::prev(first_new)->is_deposited) --first_new;
  std::for_each(first_new, queue.end(), deposit);
  if (outward_.overtaken) deposit(*outward_.overtaken);
  return next;
}

void Link::detach() {
  if (!outward_.is_empty()) begin_waiting(process_.fabric().now());
  if (outward_.overtaken) outward_.queue.push_back(std::move(*outward_.overtaken));
  for (const InFlight& packet : outward_.queue) {
    if (packet.slot) release_frame(process_, *packet.slot);
  }
  outward_ = {};
  homeward_ = {};
  loss_.reset();
  stalled_since_.reset();
}

void Link::make_points() {
  if (packets_out_) return;
  packets_out_.emplace(process_, Point::packet, router_.sender().identity, Direction::out, 0);
  packets_in_.emplace(process_, Point::packet, router_.sender().identity, Direction::in, 1);
  reaches_.resize(2 * hw::kOpcodeCount);
}

Link::Reach Link::reach_of(hw::Opcode opcode, bool signaled, hw::Qpn destination,
                           bool with_receives) {
  make_points();
  const Router::PeerPoints* peer = router_.points_of(destination);
  Reach reach{peer != nullptr ? destination.value() : UINT64_MAX,
              process_.fabric().header().rules_version};
  const auto widen = [&](PacketKind kind, bool happens) {
    const Occasion occasion{static_cast<uint8_t>(kind), opcode, signaled};
    const bool is_outward = kind == PacketKind::data;
    reach.hull.widen((is_outward ? packets_out_ : packets_in_)->reach(occasion, happens));
    if (peer == nullptr) return;
    reach.hull.widen((is_outward ? peer->packets_in : peer->packets_out).reach(occasion, happens));
  };
  widen(PacketKind::data, true);
  if (ib::is_reliable(ib::service_of(router_.sender().identity.qp_type))) {
    widen(opcode == hw::Opcode::rdma_read ? PacketKind::read_response : PacketKind::ack, true);
    widen(PacketKind::nak, false);
  }
  if (with_receives && peer != nullptr)
    reach.hull.widen(peer->receives.reach({.opcode = opcode}, true));
  return reach;
}

bool Link::is_in_reach(hw::Qpn destination, const Envelope& envelope) {
  make_points();
  Reach& reach = reaches_[2 * static_cast<size_t>(envelope.opcode) + (envelope.signaled ? 1 : 0)];
  if (reach.version != process_.fabric().header().rules_version ||
      reach.key != destination.value()) {
    reach = reach_of(envelope.opcode, envelope.signaled, destination, false);
  }
  return reach.hull.holds(envelope.message_length, envelope.wr_id);
}

bool Link::send(const ib::Packet& request, const Envelope& envelope) {
  if (envelope.careful && !is_accessible(request.payload, false)) return false;
  if (envelope.leaves_host && outward_.is_empty() && !watches(request.bth.destination, envelope)) {
    send_out(request, envelope);
    return true;
  }
  if (is_landing()) {
    for (InFlight& landing : outward_.queue) landing.due = {};
  }
  InFlight packet = copy_of(request, envelope);
  if (envelope.refusal != nullptr) packet.refusal = std::make_shared<ArmedRule>(*envelope.refusal);
  packet.envelope.refusal = packet.refusal.get();
  enter(std::move(packet), request.bth.destination);
  return true;
}

void Link::send_out(const ib::Packet& request, const Envelope& envelope) {
  if (const DropReason why = router_.send_out(request, envelope); why != DropReason::none)
    loss_ = why;
}

void Link::take_from_wire(const ib::Packet& response, hw::Qpn peer, const Envelope& of_request) {
  if (const DropReason why = router_.let_in(response, peer, of_request); why != DropReason::none) {
    loss_ = why;
    return;
  }
  enter(copy_of(response, of_request), peer);
}

void Link::land_later(const ib::Packet& write, const Envelope& envelope) {
  constexpr Duration kLag = std::chrono::milliseconds(1);
  const Time now = process_.fabric().now();
  for (uint32_t index = 0; index < write.count; ++index) {
    Pieces payload;
    InFlight part = copy_of(ib::packet_of(write, index, payload), envelope);
    part.packet.bth.operation = ib::Operation::write_only;
    part.packet.bth.ack_request = false;
    part.packet.reth.address += uint64_t{index} * write.mtu;
    part.packet.reth.length = part.packet.length;
    part.envelope.execution = Execution::resume;
    part.due = now + kLag;
    outward_.push(std::move(part));
  }
  begin_waiting(now);  // the program may exit as soon as it has the completion
}

void Link::enter(InFlight packet, hw::Qpn peer_qpn) {
  make_points();
  const Endpoint& sender = router_.sender();
  const bool is_outward = !packet.packet.has(ib::kResponse);
  Router::PeerPoints* peer = packet.envelope.leaves_host ? nullptr : router_.points_of(peer_qpn);
  FaultPoint* ours = is_outward ? &*packets_out_ : &*packets_in_;
  FaultPoint* theirs = peer == nullptr ? nullptr
                       : is_outward    ? &peer->packets_in
                                       : &peer->packets_out;
  const PortId receiver =
      (is_outward && theirs != nullptr ? theirs->party() : sender.identity).port;
  // Its sender first: a packet that is lost there never meets its receiver's rules.
  for (FaultPoint* point : is_outward ? std::array{ours, theirs} : std::array{theirs, ours}) {
    if (point == nullptr) continue;
    apply_rules(process_, *point, point == ours ? sender.qpn : peer_qpn, receiver, packet);
    if (packet.lost_to) return lose(packet, peer_qpn, *packet.lost_to);
  }
  (is_outward ? outward_ : homeward_).push(std::move(packet));
}

void Link::lose(InFlight& lost, hw::Qpn peer, const Rule& rule) {
  loss_ = DropReason::injected;
  router_.blame(label_of(rule));
  if (lost.packet.has(ib::kResponse))
    return log_drop(process_.fabric(), router_.peer(peer), lost.packet.bth.psn, *loss_);
  iovec payload{};
  router_.lose(lost.with_payload(payload), lost.envelope, *loss_);
}

std::optional<Reply> Link::receive() {
  Reply reply;
  while (!loss_ && is_busy()) {
    const Time now = process_.fabric().now();
    if (InFlight* packet = homeward_.front_if_due(now)) {
      received_ = std::move(*packet);
      homeward_.queue.pop_front();
      reply.response = received_.with_payload(received_payload_);
      reply.reason = received_.reason;
      return reply;
    }
    InFlight* packet = outward_.front_if_due(now);
    if (packet == nullptr) break;
    deliver(*packet, now);
  }
  if (!loss_) return std::nullopt;
  reply.dropped = *std::exchange(loss_, std::nullopt);
  return reply;
}

void Link::deliver(InFlight& request, Time now) {
  if (const auto slot = std::exchange(request.slot, std::nullopt)) withdraw_frame(process_, *slot);
  iovec payload{};
  if (request.envelope.leaves_host) {
    send_out(request.with_payload(payload), request.envelope);
    return outward_.queue.pop_front();
  }
  const bool has_waited = stalled_since_ && now - *stalled_since_ > kBusyLimit;
  ib::Bytes fetched(request.packet.has(ib::kPayload) ? 0 : request.packet.reth.length);
  const iovec landing = piece(fetched.data(), fetched.size());
  Envelope envelope = request.envelope;
  envelope.landing = {&landing, 1};
  envelope.patient = envelope.patient && !has_waited;
  Reply reply;
  router_.deliver(request.with_payload(payload), envelope, reply);
  if (reply.busy && (!has_waited || reply.pause != Duration{})) {
    request.due = now + std::max(reply.pause, kBusyPause);
    stalled_since_ = stalled_since_.value_or(request.due);
    return;
  }
  stalled_since_.reset();
  if (reply.dropped != DropReason::none) loss_ = reply.dropped;
  if (reply.response) answer(request, reply);
  outward_.queue.pop_front();
}

void Link::answer(const InFlight& request, const Reply& reply) {
  for (uint32_t index = 0; index < reply.response->count; ++index) {
    Pieces payload;
    InFlight response = copy_of(ib::packet_of(*reply.response, index, payload), request.envelope);
    response.reason = reply.reason;
    enter(std::move(response), request.packet.bth.destination);
  }
}

}  // namespace sv::sim::net
