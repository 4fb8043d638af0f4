#include "sim/transport/link.h"

#include "sim/config/opcodes.h"
#include "sim/faults/actions.h"
#include "sim/log/event_log.h"
#include "sim/os/mappings.h"
#include "sim/process/peer_access.h"
#include "sim/transport/packet_log.h"

namespace sv::sim {
namespace {

constexpr Duration kOvertakingBound = std::chrono::microseconds(200);

Occasion occasion_of(const Request& request, PacketKind kind) {
  return {static_cast<uint8_t>(kind), request.opcode, request.signaled, request.wr_id,
          request.message_length};
}

PacketKind kind_of(ResponseKind kind) {
  if (kind == ResponseKind::read_data) return PacketKind::read_response;
  return kind == ResponseKind::ack || kind == ResponseKind::atomic_result ? PacketKind::ack
                                                                          : PacketKind::nak;
}

}  // namespace

Time Link::Lane::begin_waiting(Time now) {
  if (overtaken && overtaken->due == kNever) overtaken->due = now + kOvertakingBound;
  return std::min(queue.empty() ? kNever : queue.front().due, overtaken ? overtaken->due : kNever);
}

void Link::Lane::push(Packet packet) {
  if (queue.size() >= 2 * kLanePackets) return;  // as a switch whose buffer is full
  queue.push_back(std::move(packet));
  if (!overtaken) return;
  queue.push_back(*std::exchange(overtaken, std::nullopt));
  queue.back().due = {};
}

Link::Packet* Link::Lane::front_if_due(Time now) {
  if (overtaken && overtaken->due <= now) queue.push_back(*std::exchange(overtaken, std::nullopt));
  return !queue.empty() && queue.front().due <= now ? &queue.front() : nullptr;
}

void Link::clear() {
  outward_ = {};
  homeward_ = {};
  loss_.reset();
  stalled_since_.reset();
}

void Link::make_points() {
  if (packets_out_) return;
  const Identity party = identity_of(process_.fabric(), process_.id(), qp_);
  packets_out_.emplace(process_, Point::packet, party, Direction::out, 0);
  packets_in_.emplace(process_, Point::packet, party, Direction::in, 1);
  reaches_.resize(2 * hw::kOpcodeCount);
}

Link::Reach Link::reach_of(hw::Opcode opcode, bool signaled, hw::Qpn destination,
                           bool with_receives) {
  make_points();
  const Wire::PeerPoints* peer = wire_.points_of(destination);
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
  if (qp_.is_reliable()) {
    widen(opcode == hw::Opcode::rdma_read ? PacketKind::read_response : PacketKind::ack, true);
    widen(PacketKind::nak, false);
  }
  if (with_receives && peer != nullptr)
    reach.hull.widen(peer->receives.reach({.opcode = opcode}, true));
  return reach;
}

bool Link::is_in_reach(const Request& request) {
  make_points();
  Reach& reach = reaches_[2 * static_cast<size_t>(request.opcode) + (request.signaled ? 1 : 0)];
  if (reach.version != process_.fabric().header().rules_version ||
      reach.key != request.destination.value()) {
    reach = reach_of(request.opcode, request.signaled, request.destination, false);
  }
  return reach.hull.holds(request.message_length, request.wr_id);
}

bool Link::send(const Request& request) {
  Packet packet{.request = request};
  packet.request.data = {};
  packet.request.careful = false;
  if (request.refusal != nullptr) packet.refusal = std::make_shared<ArmedRule>(*request.refusal);
  if (!info(request.opcode).fetches()) {
    if (request.careful && !is_accessible(request.data, false)) return false;
    packet.bytes.resize(request.length);
    gather(request.data, packet.bytes);
  }
  enter(outward_, std::move(packet), PacketKind::data);
  return true;
}

void Link::enter(Lane& lane, Packet packet, PacketKind kind) {
  make_points();
  Fabric& fabric = process_.fabric();
  const bool is_outward = kind == PacketKind::data;
  const hw::Qpn peer_qpn = packet.request.destination;
  Wire::PeerPoints* peer = wire_.points_of(peer_qpn);
  FaultPoint* ours = is_outward ? &*packets_out_ : &*packets_in_;
  FaultPoint* theirs = peer == nullptr ? nullptr
                       : is_outward    ? &peer->packets_in
                                       : &peer->packets_out;
  const Occasion occasion = occasion_of(packet.request, kind);

  uint32_t copies = 1;
  bool overtaken = false;
  // Its sender first: a packet that is lost there never meets its receiver's rules.
  for (FaultPoint* point : is_outward ? std::array{ours, theirs} : std::array{theirs, ours}) {
    const Firing rule = point != nullptr ? point->decide(occasion) : nullptr;
    if (rule == nullptr) continue;
    if (rule->action == Action::drop) return lose(packet, is_outward);
    if (rule->action == Action::corrupt && !rule->silent) {
      count(fabric, is_outward && theirs != nullptr ? theirs->party().port : qp_.port,
            Counter::port_rcv_errors);
      return lose(packet, is_outward);
    }
    if (rule->action == Action::corrupt) corrupt(packet);
    if (rule->action == Action::delay)
      packet.due = fabric.now() + rule->duration.value_or(Duration{});
    if (rule->action == Action::duplicate) ++copies;
    if (rule->action == Action::reorder) overtaken = true;
    if (!is_general(rule->action)) continue;
    const hw::Qpn qpn = point == ours ? qp_.qpn : peer_qpn;
    const NumberBlock block = block_of(fabric, qpn);
    const PeerAccess visit(process_, block.owner);
    QpContext* qp = visit ? find_qp(fabric, block, qpn) : nullptr;
    if (qp != nullptr)
      perform(process_, *rule, {identity_of(fabric, block.owner, *qp), block.owner, qp});
  }
  for (; copies > 1; --copies) lane.push(packet);
  if (!overtaken || lane.overtaken) return lane.push(std::move(packet));
  packet.due = kNever;
  lane.overtaken = std::move(packet);
}

void Link::corrupt(Packet& packet) const {
  if (!packet.bytes.empty()) packet.bytes[packet.bytes.size() / 2] ^= std::byte{1};
  if (packet.response.kind == ResponseKind::atomic_result) packet.response.original ^= 1;
}

void Link::lose(const Packet& packet, bool is_outward) {
  loss_ = DropReason::injected;
  Fabric& fabric = process_.fabric();
  if (!fabric.records(Recording::events)) return;
  const NumberBlock block = block_of(fabric, packet.request.destination);
  const QpContext* peer = find_qp(fabric, block, packet.request.destination);
  if (is_outward) {
    Request request = packet.request;
    const iovec payload = piece(packet.bytes.data(), packet.bytes.size());
    request.data = {&payload, 1};
    log_request(fabric, process_.id(), qp_, request, block.owner, peer);
    log_drop(fabric, process_.id(), qp_, request.psn, DropReason::injected);
  } else if (peer != nullptr) {
    log_drop(fabric, block.owner, *peer, packet.response.psn, DropReason::injected);
  }
}

std::optional<Response> Link::receive() {
  while (!loss_ && is_busy()) {
    const Time now = process_.fabric().now();
    if (Packet* packet = homeward_.front_if_due(now)) {
      received_ = std::move(*packet);
      homeward_.queue.pop_front();
      received_.response.payload = received_.bytes;
      return received_.response;
    }
    Packet* packet = outward_.front_if_due(now);
    if (packet == nullptr) break;
    deliver(*packet, now);
  }
  if (!loss_) return std::nullopt;
  return Response::silent(*std::exchange(loss_, std::nullopt));
}

void Link::deliver(Packet& packet, Time now) {
  Request request = packet.request;
  if (request.opcode == hw::Opcode::rdma_read) packet.bytes.resize(request.length);
  const iovec payload = piece(packet.bytes.data(), packet.bytes.size());
  request.data = {&payload, 1};
  request.refusal = packet.refusal.get();
  const bool has_waited = stalled_since_ && now - *stalled_since_ > kBusyLimit;
  request.patient = request.patient && !has_waited;
  const Response response = wire_.deliver(request);
  if (response.busy && (!has_waited || response.pause != Duration{})) {
    packet.due = now + std::max(response.pause, kBusyPause);
    stalled_since_ = stalled_since_.value_or(packet.due);
    return;
  }
  stalled_since_.reset();
  if (response.silence != DropReason::none) loss_ = response.silence;
  if (response.kind != ResponseKind::none) answer(packet.request, response, packet.bytes);
  outward_.queue.pop_front();
}

void Link::answer(const Request& request, const Response& response,
                  std::span<const std::byte> read) {
  if (response.kind != ResponseKind::read_data) {
    return enter(homeward_, {.request = request, .response = response}, kind_of(response.kind));
  }
  for (uint32_t index = 0; index < response.packets; ++index) {
    const auto bytes = read.first(std::min<size_t>(request.mtu, read.size()));
    read = read.subspan(bytes.size());
    enter(homeward_,
          {.request = request,
           .response = {.kind = ResponseKind::read_data, .psn = response.psn + index},
           .bytes = {bytes.begin(), bytes.end()}},
          PacketKind::read_response);
  }
}

}  // namespace sv::sim
