#include "ends.h"

#include <doctest/doctest.h>

#include <utility>

namespace sv::test {

using sim::transport::Hitch;
using sim::transport::nak;

Sender::Sender(Service service, hw::Psn first, uint8_t retries) {
  queue.attributes = {.service = service,
                      .max_rd_atomic = kDepth,
                      .retry_count = retries,
                      .rnr_retry = retries,
                      .qpn = hw::Qpn(1),
                      .peer = hw::Qpn(2),
                      .mtu = kMtu,
                      .max_message = 1 << 20,
                      .timeout = kTimeout};
  queue.start(first);
  completer.reset();
}

void Sender::post(Work next) {
  hw::SendWqe& wqe = *new (&queue.wqe(queue.posted)) hw::SendWqe{
      .length = static_cast<uint32_t>(next.buffer.size()),
      .immediate = next.immediate,
      .srq_number = kSrq,
      .opcode = next.opcode,
      .fenced = next.fenced,
      .remote = {next.address, next.compare_or_add, next.swap, kKey}};
  if (queue.attributes.service == Service::ud) wqe.datagram = {.qpn = hw::Qpn(2), .qkey = kQkey};
  work.push_back(std::move(next));
  queue.post();
  queue.released = queue.posted;
}

std::vector<Packet> Sender::transmit() {
  std::vector<Packet> packets;
  payloads_.clear();
  while (queue.running && requester_.has_work() && requester_.may_send()) {
    const Bytes& buffer = work[queue.next.value()].buffer;
    const iovec whole = sim::piece(buffer.data(), buffer.size());
    const auto packet = requester_.cut(requester_.message({&whole, 1}), payloads_.emplace_back());
    if (!packet) break;
    requester_.sent(packets.emplace_back(*packet));
  }
  if (queue.running) completer.start_timer(clock_);
  return packets;
}

void Sender::wait(sim::Duration duration) {
  clock_ += duration;
  if (clock_ >= completer.deadline()) completer.time_out();
}

std::optional<sim::Reason> Sender::scatter(hw::WqeOffset wqe, uint32_t offset,
                                           sim::PieceList payload, uint32_t length) {
  Bytes& buffer = work[wqe.value()].buffer;
  REQUIRE(offset + length <= buffer.size());
  sim::gather(payload, std::span(buffer).subspan(offset, length));
  return std::nullopt;
}

void Sender::fail(hw::WqeOffset wqe, ibv_wc_status status, sim::Reason /*reason*/) {
  REQUIRE(wqe.value() == statuses.size());
  statuses.push_back(status);
}

Target::Target(Service service, hw::Psn first)
    : attributes{
          .service = service,
          .min_rnr_timer = 12,
          .max_dest_rd_atomic = kDepth,
          .peer = hw::Qpn(1),
          .mtu = kMtu,
          .access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
          .qkey = kQkey} {
  state.expected_psn = first;
}

sim::transport::Outcome Target::take(const Packet& request, bool resumes) {
  sim::transport::Outcome outcome;
  request_ = &request;
  sim::transport::Responder responder(state, attributes, behaviour, *this, request, outcome);
  resumes ? responder.resume() : responder.receive();
  request_ = nullptr;
  return outcome;
}

uint64_t Target::word(uint64_t address) const {
  uint64_t value = 0;
  std::memcpy(&value, &memory[address], sizeof value);
  return value;
}

Hitch Target::select_srq(uint32_t number) {
  return number == kSrq ? nullptr : nak(Syndrome::invalid_request, {});
}

Hitch Target::open(const sim::ib::Reth& range, uint32_t /*right*/) {
  if (range.key != kKey || range.address > kMemoryBytes ||
      range.length > kMemoryBytes - range.address) {
    return nak(Syndrome::remote_access_error, {});
  }
  range_ = std::span(memory).subspan(range.address, range.length);
  return nullptr;
}

Hitch Target::write(uint32_t offset) {
  REQUIRE(offset + request_->length <= range_.size());
  sim::gather(request_->payload, range_.subspan(offset, request_->length));
  return nullptr;
}

Hitch Target::read(sim::PieceList& payload) {
  fetched_ = sim::piece(range_.data(), range_.size());
  payload = {&fetched_, 1};
  return nullptr;
}

Hitch Target::apply_atomic(uint64_t& original) {
  uint64_t value = original = word(request_->reth.address);
  if (request_->bth.operation == Operation::fetch_add) {
    value += request_->atomic.swap_or_add;
  } else if (value == request_->atomic.compare) {
    value = request_->atomic.swap_or_add;
  }
  std::memcpy(range_.data(), &value, sizeof value);
  return nullptr;
}

Hitch Target::invalidate(hw::Key key) {
  if (key.value() == 0) return nak(Syndrome::remote_access_error, {}, IBV_WC_MW_BIND_ERR);
  invalidated.push_back(key.value());
  return nullptr;
}

Hitch Target::take_receive(uint64_t& room) {
  if (!held_) {
    if (receives == 0) return nak(Syndrome::rnr_nak, {});
    --receives;
    held_.emplace(receive_bytes);
  }
  room = held_->size();
  return nullptr;
}

Hitch Target::scatter(uint32_t offset) {
  sim::gather(request_->payload, std::span(held_.value()).subspan(offset, request_->length));
  return nullptr;
}

Hitch Target::complete_receive(uint32_t length) {
  Bytes bytes = std::exchange(held_, std::nullopt).value();
  bytes.resize(sim::info(request_->opcode()).transfer == sim::Transfer::send ? length : 0);
  received.push_back({request_->opcode(), length, request_->immediate, std::move(bytes)});
  return nullptr;
}

Hitch Target::enter_error(sim::transport::Obstacle& cause) {
  in_error = true;
  failed_receive = cause.receive_status;
  return nullptr;
}

}  // namespace sv::test
