#include "sim/engine/transmitter.h"

#include "sim/config/names.h"
#include "sim/device/qp_errors.h"
#include "sim/fabric/directory.h"
#include "sim/fabric/wire.h"
#include "sim/faults/actions.h"
#include "sim/faults/rulebook.h"
#include "sim/log/event_log.h"
#include "sim/log/freedoms.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

constexpr Duration kDeferralPause = std::chrono::microseconds(200);

// The peer is to refuse the WR. Otherwise a `fail` that is left drops its packets.
bool is_refusal(const Firing& rule) {
  return rule && rule->action == Action::fail && rule->status != IBV_WC_RETRY_EXC_ERR;
}

Reason unmapped() {
  return {"its buffer is registered, but not mapped with the rights that this needs"};
}

}  // namespace

Transmitter::Transmitter(Process& process, QpContext& qp, transport::SendQueue& queue,
                         net::Link& link, SendCqes& cqes)
    : process_(process),
      fabric_(process.fabric()),
      qp_(qp),
      behaviour_(fabric_.behaviour(qp.port.device)),
      queue_(queue),
      link_(link),
      cqes_(cqes),
      completer_(queue, behaviour_, *this),
      requester_(queue, completer_, behaviour_, *this),
      deferrals_(behaviour_),
      notes_(queue.size()) {}

void Transmitter::update_attributes() {
  path_ = qp_.path;
  port_ = qp_.port;
  destination_ = qp_.peer;
  is_on_wire_ = qp_.type != IBV_QPT_UD && is_beyond_wire(fabric_, path_.gid);
  queue_.window = is_on_wire_ ? transport::SendWindow::for_wire(queue_.attributes.mtu)
                              : transport::SendWindow();
  completer_.reset();
}

void Transmitter::take_from_wire(const ib::Packet& response) {
  if (!is_on_wire_ || queue_.oldest == queue_.posted) return;
  hw::WqeOffset wqe = queue_.oldest;
  while (wqe + 1 != queue_.posted && !response.bth.psn.before(queue_.progress(wqe).end_psn()))
    wqe = wqe + 1;
  ib::Packet packet = response;
  packet.mtu = queue_.attributes.mtu;
  link_.take_from_wire(packet, destination_, envelope_of(wqe, destination_));
}

void Transmitter::halt() {
  pacer_.reset();
  completer_.reset();
  deferrals_.clear();
  busy_since_.reset();
}

bool Transmitter::awaits_overtaker() const {
  const net::Execution execution =
      deferrals_.execution_of(queue_.wqe(queue_.posted + UINT32_MAX).opcode);
  return execution == net::Execution::defer || execution == net::Execution::defer_if_relaxed;
}

void Transmitter::post() {
  const hw::WqeOffset offset = queue_.posted;
  queue_.post();
  Firing& fault = notes_[queue_.slot(offset)].fault;
  if (fault) fault.reset();
  if (fabric_.has_links()) [[unlikely]]
    notes_[queue_.slot(offset)].posted_at = now();
  if (!process_.rules().watches(Point::wr) || qp_.current_state() >= IBV_QPS_SQE) [[likely]]
    return;
  if (!wr_point_) wr_point_.emplace(process_, Point::wr, identity_of(fabric_, process_.id(), qp_));
  const hw::SendWqe& work = queue_.wqe(offset);
  fault = wr_point_->decide({.opcode = work.opcode,
                             .signaled = work.signaled,
                             .wr_id = work.wr_id,
                             .length = work.length});
  // A rule that asks for RNR_RETRY_EXC_ERR must get it, even where there is no limit.
  queue_.progress(offset).limits_rnr = is_refusal(fault);
}

bool Transmitter::step() {
  if (deferrals_.is_closed()) [[unlikely]]
    return settle();
  // Asked first, so that a packet due before the deadline comes before it, however late we are.
  const bool is_overdue = completer_.deadline() != kNever && now() >= completer_.deadline();
  if (link_.has_news()) [[unlikely]] {
    if (const auto reply = link_.receive()) {
      // Without its memory, a response is as good as lost.
      if (const PeerAccess own_memory(process_, process_.id()); own_memory) take(*reply);
      return true;
    }
  }
  if (!is_overdue) [[likely]]
    return (requester_.has_work() && send_next()) || deferrals_.close();
  link_.is_stalled() ? completer_.stop_timer() : completer_.time_out();
  return true;
}

Time Transmitter::begin_waiting() {
  if (deferrals_.is_closed()) return deferrals_.resume_at;
  const Time time = now();
  return std::min({completer_.start_timer(time), link_.begin_waiting(time),
                   queue_.paused_until != Time{} ? queue_.paused_until : kNever});
}

bool Transmitter::send_next() {
  const hw::SendWqe& work = queue_.wqe(queue_.next);
  transport::SendQueue::Progress& state = queue_.progress(queue_.next);
  if (!state.started) {
    if (qp_.current_state() == IBV_QPS_SQD) [[unlikely]]
      return queue_.wait_for(Waiting::drained);
    if (qp_.held_back.load(std::memory_order_relaxed) != HeldBack::nothing && holds_back(work))
        [[unlikely]]
      return false;
    if (Firing& fault = notes_[queue_.slot(queue_.next)].fault; fault && !obey(fault)) [[unlikely]]
      return false;
  }
  if (!requester_.may_send()) return false;
  if (state.packets != 0) return transmit(work, state);
  if (auto failure = execute_local(process_, qp_, work))
    return completer_.fail_next(IBV_WC_MW_BIND_ERR, std::move(*failure));
  completer_.finish_oldest();
  return true;
}

// RFC 5044 forbids the side that accepted to send before it has received.
bool Transmitter::holds_back(const hw::SendWqe& work) {
  const Transfer transfer = info(work.opcode).transfer;
  const bool is_send = transfer == Transfer::send;
  if (transfer == Transfer::local || (!is_send && qp_.held_back != HeldBack::all)) return false;
  // Otherwise it waits only until the peer has had the reply.
  const bool by_rule = behaviour_.hold_early_rdma || (is_send && behaviour_.hold_early_sends);
  if (by_rule && queue_.waiting != Waiting::first_message) {
    explain(fabric_, process_.id(), qp_, NoteKind::hint, "a WR is held back",
            {"on iWARP the side that accepted cannot send until the side that connected has"},
            site_of(queue_.next));
  }
  return !pause_for(Waiting::first_message, std::chrono::milliseconds(1));
}

// False if the WQE is not to go yet, or at all. What the peer is to refuse goes as usual.
bool Transmitter::obey(Firing& fault) {
  const ArmedRule& rule = *fault;
  if (rule.action == Action::fail) {
    const bool is_remote =
        rule.status >= IBV_WC_REM_INV_REQ_ERR && rule.status <= IBV_WC_RNR_RETRY_EXC_ERR;
    const bool would_never_end = rule.status == IBV_WC_RETRY_EXC_ERR && !completer_.ever_gives_up();
    // Another machine cannot be told to refuse it.
    const bool is_beyond_us = is_on_wire_ && rule.status != IBV_WC_RETRY_EXC_ERR;
    if (is_remote && !would_never_end && !is_beyond_us && queue_.progress(queue_.next).packets != 0)
      return true;
    if (rule.status != IBV_WC_WR_FLUSH_ERR) {
      completer_.fail_next(rule.status, injected_by(rule));
    } else if (queue_.oldest == queue_.next) {
      fail_with_event(fabric_, process_.id(), qp_, IBV_EVENT_QP_FATAL, injected_by(rule));
    }
    return queue_.wait_for(Waiting::ack);
  }
  const Firing once = std::move(fault);
  if (rule.action == Action::delay)
    return pause_for(Waiting::delay, rule.duration.value_or(Duration{}));
  if (is_general(rule.action)) perform(process_, rule, {wr_point_->party(), process_.id(), &qp_});
  return qp_.current_state() != IBV_QPS_ERR;
}

net::Envelope Transmitter::envelope_of(hw::WqeOffset offset, hw::Qpn destination) const {
  const hw::SendWqe& work = queue_.wqe(offset);
  const transport::RequesterAttributes& qp = queue_.attributes;
  const Firing& fault = notes_[queue_.slot(offset)].fault;
  const bool may_wait = !ib::is_reliable(qp.service) || qp.rnr_retry == qp.kUnlimited;
  return {
      .path = qp.service == ib::Service::ud ? work.datagram.path : path_,
      .source_port = port_,
      .source = qp.qpn,
      .leaves_host = qp.service == ib::Service::ud ? is_beyond_wire(fabric_, work.datagram.path.gid)
                                                   : is_on_wire_,
      .opcode = work.opcode,
      .signaled = work.signaled,
      .message_length =
          info(work.opcode).transfer == Transfer::atomic ? ib::kAtomicBytes : work.length,
      .wr_id = work.wr_id,
      .refusal = is_refusal(fault) ? fault.get() : nullptr,
      // Waiting is of no use when the receiver is this very process.
      .patient = may_wait && info(work.opcode).takes_receive && !fabric_.config().virtual_clock &&
                 block_of(fabric_, destination).owner != process_.id() &&
                 !(busy_since_ && fabric_.now() - *busy_since_ > net::kBusyLimit)};
}

bool Transmitter::transmit(const hw::SendWqe& work, transport::SendQueue::Progress& state) {
  std::optional<PeerAccess> own_memory;
  if (!work.inlined && !own_memory.emplace(process_, process_.id()))
    return pause_for(Waiting::peer, net::kBusyPause);
  const LocalBuffers buffers(process_, qp_, work);
  if (buffers.denied && !info(work.opcode).fetches()) [[unlikely]]
    return completer_.fail_next(behaviour_.send_key_status, *buffers.denied);

  const ib::Packet message = requester_.message(list(buffers.pieces));
  destination_ = message.bth.destination;
  net::Envelope envelope = envelope_of(queue_.next, destination_);
  envelope.careful = buffers.careful;
  envelope.landing = list(buffers.pieces);
  const Firing& fault = notes_[queue_.slot(queue_.next)].fault;
  const std::optional<Time> due = fabric_.has_links() ? pace(envelope) : Time{};
  if (due > Time{} && due > now()) [[unlikely]]
    return queue_.pause_for(Waiting::link, *due);
  const bool is_dropped = !due || (fault && envelope.refusal == nullptr);
  const bool is_oversize = message.count == 1 && message.length > message.mtu;
  if (qp_.is_reliable() && !state.started && !is_on_wire_)
    envelope.execution = execution_of(message, envelope);
  state.packetized = state.packetized || link_.needs_packets(destination_, envelope);
  const bool goes_whole = !state.packetized && !is_dropped && !is_oversize;
  if (!deferrals_.is_empty() && (!goes_whole || state.started || !deferrals_.admits(work.opcode)))
      [[unlikely]] {
    return false;
  }
  if (goes_whole) [[likely]]
    return exchange(message, envelope, !buffers.denied);

  if (state.packetized && link_.is_full()) return queue_.wait_for(Waiting::ack);
  Pieces part;
  const std::optional<ib::Packet> packet =
      state.packetized ? requester_.cut(message, part) : message;
  if (!packet) return false;
  if (is_dropped || is_oversize) {
    const DropReason why = due ? DropReason::injected : DropReason::queue_full;
    log_drop(fabric_, link_.router().sender(), packet->bth.psn, why);
    if (is_dropped && due) link_.router().blame(label_of(*fault));
    if (is_dropped) note_drop(why);
  } else if (!link_.send(*packet, envelope)) {
    return completer_.fail_next(IBV_WC_LOC_PROT_ERR, unmapped());
  }
  requester_.sent(*packet);
  return true;
}

// Nothing is deferred behind work that may yet be sent again.
net::Execution Transmitter::execution_of(const ib::Packet& message,
                                         const net::Envelope& envelope) const {
  const net::Execution wanted = deferrals_.execution_of(envelope.opcode);
  if (wanted == net::Execution::now || (deferrals_.is_empty() && queue_.oldest != queue_.next))
      [[likely]] {
    return net::Execution::now;
  }
  const bool cannot_be_early = envelope.careful || !link_.has_room_to_land(message.count);
  return wanted == net::Execution::after_completion && cannot_be_early ? net::Execution::now
                                                                       : wanted;
}

std::optional<Time> Transmitter::pace(const net::Envelope& envelope) {
  // One to a group, or to nowhere, takes the time of its own port.
  const std::optional<PortId> far = link_.router().route(envelope.path);
  if (far == port_) return Time{};
  const bool is_fetched = far && info(envelope.opcode).fetches();
  Time& posted_at = notes_[queue_.slot(queue_.next)].posted_at;
  if (posted_at == Time{}) posted_at = now();
  const std::optional<Time> due = pacer_.next_step(
      {queue_.next.value(), posted_at, is_fetched ? *far : port_, is_fetched ? port_ : far,
       envelope.message_length, qp_.is_reliable(), is_fetched},
      now());
  // If it is sent again, it starts afresh.
  if (due <= now()) posted_at = {};
  return due;
}

bool Transmitter::exchange(const ib::Packet& request, const net::Envelope& envelope,
                           bool can_land) {
  net::Reply reply;
  link_.router().deliver(request, envelope, reply);
  if (reply.local_fault) [[unlikely]]
    return completer_.fail_next(IBV_WC_LOC_PROT_ERR, unmapped());
  if (reply.busy && put_up_with(reply)) [[unlikely]]
    return false;
  busy_since_.reset();
  const hw::WqeOffset wqe = queue_.next;
  const bool has_landed = can_land && request.bth.operation == ib::Operation::read_request;
  requester_.sent(request);
  if (!reply.deferred && deferrals_.is_empty()) [[likely]] {
    take(reply, has_landed);
  } else if (envelope.execution == net::Execution::after_completion) {
    complete_early(request, envelope);
  } else {
    deferrals_.add({wqe, request, envelope, std::move(reply), has_landed});
  }
  return true;
}

void Transmitter::complete_early(const ib::Packet& write, const net::Envelope& envelope) {
  link_.land_later(write, envelope);
  note_freedom(fabric_, process_.id(), qp_.ordinal, &Behaviour::early_completion,
               concat("a WRITE on QP ", qp_.ordinal,
                      " completed before its bytes were in the target's memory"),
               site_of(queue_.oldest));
  completer_.advance_to(queue_.next_psn);
}

// False while a deferred request is yet to be carried out.
bool Transmitter::settle() {
  if (deferrals_.resume_at != Time{} && now() < deferrals_.resume_at)
    return queue_.wait_for(Waiting::ack);
  const PeerAccess own_memory(process_, process_.id());
  for (Deferrals::Entry* entry = nullptr; !own_memory || (entry = deferrals_.next_to_resume());) {
    if (own_memory && resume(*entry)) continue;
    deferrals_.resume_at = now() + kDeferralPause;
    return queue_.wait_for(Waiting::ack);
  }
  for (const Deferrals::Entry& entry : deferrals_.clear()) {
    if (entry.reply.local_fault && queue_.running && queue_.oldest == entry.wqe)
      completer_.fail_oldest(IBV_WC_LOC_PROT_ERR, unmapped());
    take(entry.reply, entry.has_landed);
    // No later ACK may vouch for one that was not carried out.
    if (!entry.reply.response) break;
  }
  return true;
}

// False if it is to wait.
bool Transmitter::resume(Deferrals::Entry& entry) {
  const OpcodeInfo& opcode = info(entry.envelope.opcode);
  if (const Deferrals::Entry* later = deferrals_.overtaker_of(entry);
      later != nullptr && !std::exchange(deferrals_.has_waited, true)) {
    note_freedom(fabric_, process_.id(), qp_.ordinal,
                 opcode.fetches() ? &Behaviour::overtake_fetches : &Behaviour::relaxed_ordering,
                 concat(info(later->envelope.opcode).name, " (wr_id ", Hex{later->envelope.wr_id},
                        ") overtook ", opcode.name, " (wr_id ", Hex{entry.envelope.wr_id},
                        ") on QP ", qp_.ordinal,
                        opcode.fetches() ? ", since it has no IBV_SEND_FENCE"
                                         : ", since their memory was registered with "
                                           "IBV_ACCESS_RELAXED_ORDERING"),
                 site_of(later->wqe));
    return false;
  }
  const LocalBuffers buffers(process_, qp_, queue_.wqe(entry.wqe));
  entry.envelope.execution = net::Execution::resume;
  entry.envelope.landing = list(buffers.pieces);
  if (!opcode.fetches()) entry.request.payload = list(buffers.pieces);
  net::Reply reply;
  reply.local_fault = buffers.denied && !opcode.fetches();
  if (!reply.local_fault) link_.router().deliver(entry.request, entry.envelope, reply);
  if (reply.busy && !reply.local_fault) return false;
  entry.reply = std::move(reply);
  entry.has_landed = !buffers.denied && opcode.transfer == Transfer::read;
  return true;
}

// False once the responder has been busy for so long that the request counts as lost.
bool Transmitter::put_up_with(const net::Reply& reply) {
  if (reply.pause != Duration{}) return !pause_for(Waiting::delay, reply.pause);
  const Time time = now();
  busy_since_ = busy_since_.value_or(time);
  if (time - *busy_since_ > 2 * net::kBusyLimit) return false;
  return !pause_for(Waiting::peer, net::kBusyPause + (time - *busy_since_) / 8);
}

void Transmitter::take(const net::Reply& reply, bool has_landed) {
  if (reply.reason && ends_stream(reply)) [[unlikely]]
    return;
  has_landed_ = has_landed;
  if (reply.response) return completer_.receive(*reply.response, reply.reason.get());
  if (reply.dropped != DropReason::none) note_drop(reply.dropped);
}

// iWARP has no NAK. A SEND or a WRITE is complete once TCP has it, and a peer that cannot take it
// ends the connection afterwards. A rule that asks for a status still gets it.
bool Transmitter::ends_stream(const net::Reply& reply) {
  if (!fabric_.device(port_.device).is_iwarp() || !reply.response || !queue_.running) return false;
  ib::Packet ack = *reply.response;
  ack.aeth.syndrome = ib::Syndrome::ack;
  ack.bth.psn = ack.bth.psn.previous();
  completer_.receive(ack, nullptr);
  const hw::WqeOffset refused = queue_.oldest;
  if (refused == queue_.posted || info(queue_.wqe(refused).opcode).fetches() ||
      is_refusal(notes_[queue_.slot(refused)].fault)) {
    return false;
  }
  explain(fabric_, process_.id(), qp_, NoteKind::failure,
          concat(info(queue_.wqe(refused).opcode).name, " (wr_id ", Hex{queue_.wqe(refused).wr_id},
                 ") ended the connection"),
          *reply.reason, site_of(refused));
  ack.bth.psn = queue_.progress(refused).end_psn().previous();
  completer_.receive(ack, nullptr);
  cqes_.write_pending();
  if (enter_error(fabric_, process_.id(), qp_)) announce_error(fabric_, process_.id(), qp_);
  return true;
}

void Transmitter::note_drop(DropReason why) {
  if (qp_.is_reliable()) return completer_.note_drop(why);
  // The responder has explained these two itself.
  if (why == DropReason::receive_too_short || why == DropReason::refused) return;
  explain(fabric_, process_.id(), qp_, NoteKind::loss, "a message was lost",
          {.text = link_.router().describe_loss(why, destination_), .injected = is_injected(why)});
}

std::optional<Reason> Transmitter::scatter(hw::WqeOffset wqe, uint32_t offset, PieceList payload,
                                           uint32_t length) {
  if (has_landed_) return std::nullopt;
  const LocalBuffers buffers(process_, qp_, queue_.wqe(wqe));
  if (buffers.denied) return buffers.denied;
  Pieces targets;
  slice(list(buffers.pieces), offset, length, targets);
  if (buffers.careful && !is_accessible(list(targets), true))
    return Reason{"its buffer is registered, but not mapped"};
  copy_pieces(payload, list(targets));
  return std::nullopt;
}

void Transmitter::fail(hw::WqeOffset wqe, ibv_wc_status status, Reason reason) {
  const hw::SendWqe& work = queue_.wqe(wqe);
  const Frame site = site_of(wqe);
  if (status == IBV_WC_RETRY_EXC_ERR && !reason.injected) {
    reason.text += ", because " + link_.router().describe_loss(queue_.drop_reason, destination_);
    reason.injected = is_injected(queue_.drop_reason);
  }
  if (status == IBV_WC_RNR_RETRY_EXC_ERR && queue_.attributes.rnr_retry == 0 &&
      fabric_.records(Recording::checks)) {
    note(fabric_,
         {.kind = NoteKind::finding,
          .owner = process_.id(),
          .qp = qp_.ordinal,
          .check = Check::rnr_without_retries,
          .site = site},
         concat("QP ", qp_.ordinal, " met a peer with no receive posted, and its rnr_retry is 0"));
  }
  cqes_.write_pending();
  explain(fabric_, process_.id(), qp_, NoteKind::failure,
          concat(info(work.opcode).name, " (wr_id ", Hex{work.wr_id}, ", ", work.length,
                 " bytes) failed with ", name_in(kStatusNames, status)),
          reason, site);
  cqes_.fail(wqe, status);
}

void Transmitter::note_retry(Waiting cause, uint8_t tries_left) {
  log_event(fabric_, process_.id(), qp_,
            {.kind = EventKind::retry,
             .code = static_cast<uint8_t>(cause),
             .psn = queue_.acknowledged_psn,
             .count = tries_left});
}

}  // namespace sv::sim
