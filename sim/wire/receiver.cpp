#include "sim/wire/receiver.h"

#include "sim/fabric/directory.h"
#include "sim/fabric/wire.h"
#include "sim/log/notes.h"
#include "sim/net/switch_buffer.h"
#include "sim/os/text.h"
#include "sim/wire/capture.h"
#include "sim/wire/response_queue.h"

namespace sv::sim::wire {
namespace {

// Past this the thread that we wait for counts as stopped. Only the order of packets depends on it.
constexpr Duration kPatience = std::chrono::milliseconds(20);

// False if it gave up.
bool wait_until(auto is_done) {
  constexpr int kYields = 20;
  const Time give_up = os::monotonic_time() + kPatience;
  for (int round = 0; !is_done(); ++round) {
    if (os::monotonic_time() > give_up) return false;
    round < kYields ? os::yield() : os::sleep_for(std::chrono::microseconds(20));
  }
  return true;
}

// The right to take packets, so that they keep their order.
class Lease {
 public:
  Lease(WireRecord& wire, Time& since) : word_(wire.taken_at), since_(since) {
    since_ = os::monotonic_time();
    Time held = word_;
    is_ours_ = (held == Time{} || since_ - held > kPatience) &&
               word_.compare_exchange_strong(held, since_);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    if (is_ours_) word_.compare_exchange_strong(since_, Time{});
  }

  explicit operator bool() const { return is_ours_; }

 private:
  std::atomic<Time>& word_;
  Time& since_;
  bool is_ours_;
};

bool keeps_order(const Fabric& fabric) {
  return !fabric.behaviour(kWirePort.device).receive_before_send;
}

}  // namespace

void await_owed_acks(const Fabric& fabric) {
  std::atomic<bool>& owes_acks = fabric.header().wire.owes_acks;
  if (owes_acks && !wait_until([&] { return !owes_acks; })) owes_acks = false;
}

Receiver::Receiver(Process& process, Port& port, std::function<void()> hand_over)
    : process_(process),
      fabric_(process.fabric()),
      port_(port),
      hand_over_(std::move(hand_over)),
      egress_(fabric_, port),
      requests_(process, egress_, [this] { renew_lease(); }) {}

void Receiver::renew_lease() {
  const Time now = os::monotonic_time();
  if (Time ours = leased_at_; fabric_.header().wire.taken_at.compare_exchange_strong(ours, now))
    leased_at_ = now;
}

Receiver::Turn Receiver::take_turn() {
  const int socket = port_.socket();
  const Lease lease(fabric_.header().wire, leased_at_);
  if (!lease) return Turn::refused;
  const std::span<const Datagrams> batch = arrivals_.receive(socket);
  if (batch.empty()) return Turn::idle;
  requests_.set_congested(arrivals_.were_congested());
  for (const Datagrams& datagrams : batch) take(datagrams);
  finish();
  return Turn::worked;
}

void Receiver::take(const Datagrams& datagrams) {
  Capture capture(fabric_);
  const bool is_admitted = fabric_.config().wire.admits(datagrams.flow.source);
  datagrams.for_each([&](ib::Flow& flow, std::span<const std::byte> datagram) {
    const bool is_whole = is_admitted && ib::check_icrc(flow, datagram);
    capture.add(flow, datagram);
    if (is_whole) return admit(flow, datagram.first(datagram.size() - ib::kIcrcBytes));
    return drop(is_admitted ? "it is cut short or its ICRC is wrong, as it is after NAT"
                            : "its source is outside --wire-peers");
  });
}

bool Receiver::admit(const ib::Flow& flow, std::span<const std::byte> bytes) {
  iovec payload{};
  const std::optional<ib::Packet> packet = ib::decode(bytes, payload);
  if (!packet) return drop("it is malformed, or has an opcode or a P_Key that the device lacks");
  if (!has_gid(fabric_, kWirePort, as_gid(flow.destination)))
    return drop("its destination is not one of the device's GIDs");
  const hw::Qpn qpn = packet->bth.destination;
  if (qpn == ib::kGsiQpn) return take_mad(*packet, flow);

  const NumberBlock block = block_of(fabric_, qpn);
  QpContext* const qp = find_qp(fabric_, block, qpn);
  if (qp == nullptr || ib::service_of(qp->type) != packet->bth.service)
    return drop("no QP of its type has its number");
  if (qp->type != IBV_QPT_UD && (as_ip(qp->path.gid) != flow.source || qp->peer_port.number != 0))
    return drop("its QP is not connected to the address that it came from");
  if (packet->has(ib::kResponse)) {
    take_response(block.owner, qpn, bytes);
  } else {
    take_request(block.owner, *qp, *packet, flow);
  }
  return true;
}

bool Receiver::take_mad(const ib::Packet& packet, const ib::Flow& flow) {
  ReceivedMad received{flow, packet.deth.source};
  if (packet.bth.service != ib::Service::ud || packet.deth.qkey != ib::kGsiQkey ||
      packet.length != received.mad.size()) {
    return drop("it is for QP 1, and is no MAD");
  }
  gather(packet.payload, std::as_writable_bytes(std::span(received.mad)));
  return net::post_frame(process_, net::Channel::data, port_owner(fabric_), {},
                         std::as_bytes(std::span(&received, 1))) ||
         drop("MADs come faster than they can be served");
}

void Receiver::take_response(ProcessId owner, hw::Qpn qpn, std::span<const std::byte> bytes) {
  const auto post = [&] {
    const PeerAccess access(process_, owner);
    const NumberBlock block = block_of(fabric_, qpn);
    QpContext* const qp = access && block.owner == owner ? find_qp(fabric_, block, qpn) : nullptr;
    return qp == nullptr || post_response(access, *qp, bytes, arrivals_.were_congested());
  };
  if (std::ranges::count(to_wake_, owner) == 0) to_wake_.push_back(owner);
  if (post()) return;
  finish();
  to_wake_.push_back(owner);
  if (!post()) drop("it is a response, and its process has left too many unread");
}

void Receiver::take_request(ProcessId owner, QpContext& qp, const ib::Packet& request,
                            const ib::Flow& flow) {
  if (extends_train(qp, request)) {
    train_payload_.push_back(request.payload[0]);
    train_.length += request.length;
    train_.bth.ack_request = train_.bth.ack_request || request.bth.ack_request;
    ++train_.count;
    return;
  }
  end_train();
  if (qp.is_reliable() && request.has(ib::kLast) && info(request.opcode()).takes_receive &&
      keeps_order(fabric_)) {
    await_completer(owner, qp);
    fabric_.header().wire.owes_acks = owes_acks_ = true;
  }
  train_target_ = &qp;
  train_ = request;
  train_.mtu = std::clamp(qp.mtu, bytes_of(IBV_MTU_256), bytes_of(IBV_MTU_4096));
  train_flow_ = flow;
  train_payload_ = {request.payload[0]};
  // A train stands or falls whole, so it must start where the responder is.
  if (request.has(ib::kLast) || request.length != train_.mtu ||
      request.bth.psn != qp.responder.state.expected_psn) {
    end_train();
  }
}

bool Receiver::extends_train(const QpContext& qp, const ib::Packet& next) const {
  return train_target_ == &qp && train_.count < kMaxSges && next.length == train_.mtu &&
         next.bth.psn == train_.bth.psn + train_.count && next.xrc_srq == train_.xrc_srq &&
         next.bth.operation == ib::operation_of_part(train_.bth.operation, false, false);
}

void Receiver::end_train() {
  if (train_target_ == nullptr) return;
  train_.payload = list(train_payload_);
  requests_.take(train_, train_flow_, *std::exchange(train_target_, nullptr));
}

// A receive must not complete before the send whose acknowledgement came ahead of it.
void Receiver::await_completer(ProcessId owner, const QpContext& qp) {
  const auto has_acted = [&] { return !has_unread_response(fabric_.process(owner), qp); };
  if (has_acted()) return;
  finish();
  std::atomic<uint32_t>& stuck_at = fabric_.process(owner).responses_stuck_at;
  const uint32_t place = fabric_.process(owner).responses_read + 1;
  if (stuck_at != place && !wait_until(has_acted)) stuck_at = place;
}

void Receiver::finish() {
  end_train();
  egress_.flush();
  if (std::exchange(owes_acks_, false)) fabric_.header().wire.owes_acks = false;
  for (const ProcessId owner : to_wake_)
    owner == process_.id() ? hand_over_() : fabric_.wake(owner);
  to_wake_.clear();
}

bool Receiver::drop(std::string_view why) {
  count(fabric_, kWirePort, Counter::port_rcv_errors);
  note_for_all(fabric_, concat("a packet from the wire was dropped: ", why));
  return false;
}

}  // namespace sv::sim::wire
